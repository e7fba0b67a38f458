//! What can lie over the table. The topmost layer takes all input.

use super::input::TextInput;
use super::matrix::MatrixPage;
use super::menu::Menu;
use super::page::Page;
use super::wizard::Wizard;

pub enum Layer {
    Filter(TextInput),
    Command(TextInput),
    Menu(Menu),
    Page(Box<Page>),
    Matrix(Box<MatrixPage>),
    Wizard(Box<Wizard>),
}
