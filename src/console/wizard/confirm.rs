//! The review page, and the confirmation under it.

use crossterm::event::Event;

use crate::console::input::TextInput;
use crate::console::keys::{KeyAction, REVIEW, ReviewKey};
use crate::console::page::Scroll;
use crate::engine::{Check, Consent, Judged, Registry, Run, StyledText, Tone, VerdictKind, review};

/// More keys than a person types between two frames.
const BURST: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    Cancel,
    Reason,
    Name,
    Confirm,
}

pub enum ReviewChoice {
    Stay,
    CopyPage,
    CopyCommand,
    Back,
    Cancel,
    BreakGlass(&'static str),
    Confirm,
}

pub struct Confirmation {
    pub run: Run,
    pub judged: Judged,
    pub scroll: Scroll,
    pub focus: Focus,
    pub reason: Option<TextInput>,
    pub name: Option<TextInput>,
    /// The rule that break-glass could waive.
    pub waivable_rule: Option<&'static str>,
    pub lack: Option<String>,
    /// What a drawn frame last showed the focus on. Input that was queued behind no frame cannot confirm,
    /// and neither can any while the page does not fit the terminal.
    pub drawn: Option<Focus>,
    keys_since_frame: usize,
}

impl Confirmation {
    pub fn new(run: Run, judged: Judged, registry: &Registry) -> Self {
        let mut styled = StyledText::default();
        if let Some(rule) = judged.waived().and_then(|id| registry.rule(id).ok()) {
            styled.line(Tone::Bad, format!("This waives the rule that {}. It is recorded.", rule.summary));
        }
        styled.append(&review(&run, &judged));
        let open = !judged.is_refused();
        Self {
            scroll: Scroll::new(styled),
            focus: Focus::Cancel,
            reason: (open && judged.waived().is_some()).then(|| TextInput::new(&run.options.reason)),
            name: (open && judged.name_to_type().is_some()).then(|| TextInput::new("")),
            waivable_rule: judged.waivable(registry.rules()).map(|rule| rule.id),
            lack: None,
            drawn: None,
            keys_since_frame: 0,
            run,
            judged,
        }
    }

    /// What to do about a refusal. A rule's remedy is in the plan.
    pub fn next_step(&self) -> Option<String> {
        let blocking = || self.judged.verdicts.iter().filter(|verdict| verdict.blocks());
        let is_blind = blocking().any(|verdict| verdict.check == Check::ACCESS || verdict.kind == VerdictKind::Unknown);
        match self.waivable_rule {
            Some(rule) => Some(format!("b breaks glass for {rule}")),
            None if is_blind => Some("close this; :doctor says what you may see and do here".into()),
            None => blocking().next().map(|_| "put right what the verdicts name, then plan it again".into()),
        }
    }

    /// A long paste arrives in pieces with frames between them, so one piece must not leave the focus on Confirm.
    pub fn note_frame(&mut self) {
        if std::mem::take(&mut self.keys_since_frame) > BURST && self.focus == Focus::Confirm {
            self.focus = Focus::Cancel;
        }
        self.drawn = Some(self.focus);
    }

    pub fn button(&self) -> &'static str {
        if self.judged.waived().is_some() { "Break glass" } else { "Confirm" }
    }

    fn stops(&self) -> Vec<Focus> {
        let stops = [
            (Focus::Cancel, true),
            (Focus::Reason, self.reason.is_some()),
            (Focus::Name, self.name.is_some()),
            (Focus::Confirm, !self.judged.is_refused()),
        ];
        stops.into_iter().filter(|(_, present)| *present).map(|(stop, _)| stop).collect()
    }

    fn consent(&self) -> Consent {
        self.name.as_ref().map_or(Consent::Given, |name| Consent::Named(name.text().trim().into()))
    }

    pub fn reason(&self) -> &str {
        self.reason.as_ref().map_or(&self.run.options.reason, |reason| reason.text())
    }

    pub fn handle(&mut self, event: &Event, key: &str, action: Option<KeyAction>) -> ReviewChoice {
        let stops = self.stops();
        let at = stops.iter().position(|stop| *stop == self.focus).unwrap_or(0);
        // Any other input takes back what was drawn, until it is drawn again.
        let drawn = self.drawn.take();
        (self.lack, self.keys_since_frame) = (None, self.keys_since_frame + 1);
        match (REVIEW.action(key), self.focus) {
            (Some(ReviewKey::Back), _) => return ReviewChoice::Back,
            (Some(ReviewKey::Press), Focus::Cancel) => return ReviewChoice::Cancel,
            (Some(ReviewKey::Press), Focus::Confirm) if drawn == Some(Focus::Confirm) => {
                self.lack = self.judged.lacks(Some(&self.consent()), self.reason());
                return if self.lack.is_none() { ReviewChoice::Confirm } else { ReviewChoice::Stay };
            }
            (Some(ReviewKey::Press), Focus::Name) => {
                self.lack = Some(format!("tab to {}, then press enter", self.button()))
            }
            (Some(ReviewKey::Next), _) | (Some(ReviewKey::Press), Focus::Reason) => {
                self.focus = stops[(at + 1) % stops.len()]
            }
            (Some(ReviewKey::Previous), _) => self.focus = stops[(at + stops.len() - 1) % stops.len()],
            (Some(ReviewKey::Scroll(motion)), _) => self.scroll.go(motion),
            (Some(ReviewKey::Reason), _) if !self.judged.is_refused() => {
                (self.reason, self.focus) = (Some(TextInput::new(self.reason())), Focus::Reason)
            }
            (Some(ReviewKey::CopyCommand), _) if !self.judged.is_refused() => return ReviewChoice::CopyCommand,
            (Some(ReviewKey::BreakGlass), _) if self.judged.is_refused() => {
                return self.waivable_rule.map_or(ReviewChoice::Stay, ReviewChoice::BreakGlass);
            }
            _ => return self.type_or_move(event, key, action),
        }
        ReviewChoice::Stay
    }

    fn type_or_move(&mut self, event: &Event, key: &str, action: Option<KeyAction>) -> ReviewChoice {
        let (stops, on_button) = (self.stops(), matches!(self.focus, Focus::Cancel | Focus::Confirm));
        let is_text = key.chars().count() <= 1 || ["space", "backspace"].contains(&key);
        match (key, action, self.focus) {
            ("right", ..) if on_button => self.focus = stops[stops.len() - 1],
            ("left", ..) if on_button => self.focus = Focus::Cancel,
            (.., Focus::Cancel) if is_text && stops.len() > 2 => {
                self.focus = stops[1];
                return self.type_or_move(event, key, None);
            }
            (_, Some(KeyAction::Move(motion)), _) if on_button || !(is_text || ["home", "end"].contains(&key)) => {
                self.scroll.go(motion)
            }
            (.., Focus::Reason) => self.reason.iter_mut().for_each(|input| input.edit(event)),
            (.., Focus::Name) => self.name.iter_mut().for_each(|input| input.edit(event)),
            (_, Some(KeyAction::Copy), _) => return ReviewChoice::CopyPage,
            (_, Some(KeyAction::Back), _) => return ReviewChoice::Back,
            _ => {}
        }
        ReviewChoice::Stay
    }

    pub fn conclude(mut self) -> (Run, Judged, Option<Consent>) {
        let consent = self.consent();
        self.run.options.reason = self.reason().into();
        (self.run, self.judged, Some(consent))
    }
}
