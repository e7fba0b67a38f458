//! An area's matrix, with the reason for the cell under the cursor.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use super::columns::{GUTTER, fitted};
use super::{Hints, corner, panel, paragraph};
use crate::console::gaps;
use crate::console::keys::{EDITOR, MATRIX};
use crate::console::matrix::MatrixPage;
use crate::console::theme::Theme;
use crate::engine::{Gap, StyledText, Tone};
use crate::text::{count, sanitize, truncated_list};

const WIDEST_COLUMN: usize = 16;

pub fn draw(frame: &mut Frame, area: Rect, page: &mut MatrixPage, gaps: &[Gap], theme: &Theme) -> Hints {
    let editor_height = if page.editor.is_some() { area.height * 2 / 5 } else { 0 };
    let [grid, editor, reason] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(editor_height), Constraint::Length(5)]).areas(area);
    let toggled = match page.toggles.cells.len() {
        0 => String::new(),
        cells => format!(", {} to {}", count(cells, "cell"), if page.toggles.granting { "grant" } else { "revoke" }),
    };
    let (first, rest) = page.def.line_noun.split_at(1);
    let block = panel(
        &format!("{}{}s by {} in {}{toggled}", first.to_uppercase(), rest, page.axis(), page.source),
        Tone::Heading,
        theme,
    );
    let (inner, mut said) = (block.inner(grid), StyledText::default());
    if let Some(complaint) = &page.complaint {
        said.block(Tone::Bad, "", complaint);
    }
    let gaps: Vec<_> = gaps.iter().filter(|gap| gap.source == page.source).cloned().collect();
    said.append(&gaps::describe(&gaps));
    let mut block = block.title_bottom(Span::styled(" ✓ visible  · hidden ", theme.tone(Tone::Muted)));
    if page.has_cells() {
        let beyond = draw_cells(frame, inner, page, theme);
        for (arrow, more) in ["↓", "→"].into_iter().zip(beyond).filter(|(_, more)| *more > 0) {
            block = block.title_bottom(corner(&format!("{arrow} {more} more"), theme));
        }
        let [line, column] = page.cursor;
        said.line(
            Tone::Plain,
            format!(
                "{} for {} is {}",
                page.matrix.lines()[line].label,
                page.matrix.columns()[column],
                page.matrix.cell(line, column).1
            ),
        );
    } else {
        said.line(Tone::Plain, format!("No {} or no {} is known here.", page.def.line_noun, page.axis()));
    }
    frame.render_widget(block, grid);
    if !page.toggles.cells.is_empty() {
        said.line(Tone::Warn, format!("Toggled: {}", truncated_list(&page.toggles.cells)));
    }
    let block = panel("Why", Tone::Heading, theme);
    frame.render_widget(paragraph(&said.wrapped(block.inner(reason).width.into()).0, theme).block(block), reason);

    let Some(open) = &mut page.editor else { return MATRIX.hints(|_| true) };
    open.text.set_block(panel(&open.title, Tone::Heading, theme));
    open.text.set_cursor_line_style(Style::new());
    if editor.height > 2 && editor.width > 4 {
        frame.render_widget(&open.text, editor);
    }
    EDITOR.hints(|_| true)
}

/// Gives how many more lines and columns lie beyond those drawn.
fn draw_cells(frame: &mut Frame, area: Rect, page: &mut MatrixPage, theme: &Theme) -> [usize; 2] {
    let matrix = &page.matrix;
    let label =
        |at: usize| sanitize(&format!("{} {}", matrix.lines()[at].group, matrix.lines()[at].label)).into_owned();
    let label_width =
        (0..matrix.lines().len()).map(|at| label(at).width()).max().unwrap_or(0).min(usize::from(area.width) / 2);
    let width = matrix.columns().iter().map(|name| name.width()).max().unwrap_or(0).clamp(6, WIDEST_COLUMN);
    let room = [
        usize::from(area.height).saturating_sub(1).max(1),
        ((usize::from(area.width) - label_width) / (width + GUTTER)).max(1),
    ];
    page.scroll = [0, 1]
        .map(|axis| page.scroll[axis].clamp((page.cursor[axis] + 1).saturating_sub(room[axis]), page.cursor[axis]));
    let columns = || (page.scroll[1]..matrix.columns().len()).take(room[1]);

    let position = format!("{} of {}", page.cursor[1] + 1, count(matrix.columns().len(), page.axis()));
    let heading = |at: usize| {
        Span::styled(
            fitted(&sanitize(&matrix.columns()[at]), width),
            theme.tone(if at == page.cursor[1] { Tone::Heading } else { Tone::Plain }),
        )
    };
    let mut lines = vec![Line::from_iter(
        [Span::styled(fitted(&position, label_width), theme.tone(Tone::Muted))]
            .into_iter()
            .chain(columns().map(heading)),
    )];
    for line in (page.scroll[0]..matrix.lines().len()).take(room[0]) {
        let cell = |column| {
            let (text, tone) =
                match (matrix.cell(line, column).0, page.toggles.cells.contains(&matrix.spell(line, column))) {
                    (true, false) => ("✓", Tone::Good),
                    (false, false) => ("·", Tone::Muted),
                    (true, true) => ("revoke", Tone::Bad),
                    (false, true) => ("grant", Tone::Warn),
                };
            let style =
                if [line, column] == page.cursor { theme.tone(tone).patch(theme.selected()) } else { theme.tone(tone) };
            Span::styled(fitted(text, width), style)
        };
        let name = Span::styled(
            fitted(&label(line), label_width),
            theme.tone(if line == page.cursor[0] { Tone::Heading } else { Tone::Plain }),
        );
        lines.push([name].into_iter().chain(columns().map(cell)).collect());
    }
    frame.render_widget(Paragraph::new(lines), area);
    [(0, matrix.lines().len()), (1, matrix.columns().len())]
        .map(|(axis, all)| all.saturating_sub(page.scroll[axis] + room[axis]))
}
