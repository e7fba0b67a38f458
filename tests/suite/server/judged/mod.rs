//! tenure predicts, and then another system shows what really happens.

mod acc_provision;
mod catalog;
mod clusternet;
mod flux;
mod generator;
mod storage;
