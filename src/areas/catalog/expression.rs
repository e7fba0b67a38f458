//! One entry of `serviceClass` or `servicePlan`: a Kubernetes label selector, as Service Catalog reads it, and
//! perhaps the suffix `for namespace==[a, b]` or `for tenant==[a]`.

use std::fmt;

use itertools::Itertools;

use crate::text::Str;

pub const CLASS_PROPERTIES: &[&str] = &["name", "spec.externalName", "spec.externalID"];
pub const PLAN_PROPERTIES: &[&str] = &["name", "spec.externalName", "spec.externalID", "spec.free", CLASS_OF_PLAN];
pub const CLASS_OF_PLAN: &str = "spec.clusterServiceClass.name";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Equals,
    Differs,
    In,
    NotIn,
    Exists,
    Absent,
    Above,
    Below,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    pub property: Str,
    pub operator: Operator,
    pub values: Vec<Str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Group {
    Namespace,
    Tenant,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    pub clauses: Vec<Clause>,
    /// Whom it narrows. Without one, everybody.
    pub audience: Option<(Group, Vec<Str>)>,
}

/// What is wrong, and at which byte of the text.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub at: usize,
    pub cause: String,
}

impl Fault {
    /// The cause, over the text with a caret under the spot.
    pub fn pointing_at(&self, text: &str) -> String {
        let column = crate::text::sanitize(&text[..self.at]).chars().count();
        format!("column {}: {}\n  {}\n  {}^", column + 1, self.cause, crate::text::sanitize(text), " ".repeat(column))
    }
}

pub fn is_label_value(value: &str) -> bool {
    let ends = [value.chars().next(), value.chars().last()];
    value.len() <= 63 && value.chars().all(is_word) && ends.into_iter().flatten().all(|c| c.is_ascii_alphanumeric())
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn fault<T>(&self, expected: &str) -> Result<T, Fault> {
        let cause = match self.rest.chars().next() {
            Some(c) if "\"'“”‘’„«»".contains(c) => {
                format!("{c} is a quotation mark, and nothing here is quoted")
            }
            Some(c) if !c.is_ascii() => {
                format!("expected {expected}; {c} (U+{:04X}) may have come from a pasted page", u32::from(c))
            }
            Some(c) => format!("expected {expected}, found {c:?}"),
            None => format!("expected {expected}, and the text ends"),
        };
        Err(Fault { at: self.text.len() - self.rest.len(), cause })
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.skip_space();
        let is_whole = |rest: &&str| !(symbol.ends_with(is_word) && rest.starts_with(is_word));
        self.rest.strip_prefix(symbol).filter(is_whole).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<(), Fault> {
        if self.eat(symbol) { Ok(()) } else { self.fault(symbol) }
    }

    /// A word, which may be empty, and which `check` may object to.
    fn word(&mut self, check: impl Fn(&str) -> Option<String>) -> Result<Str, Fault> {
        self.skip_space();
        let (word, rest) = self.rest.split_at(self.rest.find(|c| !is_word(c)).unwrap_or(self.rest.len()));
        match check(word) {
            Some(expected) if word.is_empty() => self.fault(&expected),
            Some(expected) => Err(Fault {
                at: self.text.len() - self.rest.len(),
                cause: format!("expected {expected}, found {word}"),
            }),
            None => {
                self.rest = rest;
                Ok(word.into())
            }
        }
    }

    fn list(
        &mut self,
        [open, close]: [&str; 2],
        item: impl Fn(&mut Self) -> Result<Str, Fault>,
    ) -> Result<Vec<Str>, Fault> {
        self.expect(open)?;
        let mut items = vec![item(self)?];
        while !self.eat(close) {
            if !self.eat(",") {
                return self.fault(&format!("a comma or {close}"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn value(&mut self) -> Result<Str, Fault> {
        self.word(|word| {
            (!is_label_value(word))
                .then(|| "a value of up to 63 characters that starts and ends with a letter or digit".into())
        })
    }

    fn clause(&mut self, properties: &[&str]) -> Result<Clause, Fault> {
        let negated = self.eat("!");
        // Service Catalog lets an unknown property pass `!=`, which would open the catalog on a typo.
        let property =
            self.word(|word| (!properties.contains(&word)).then(|| format!("one of {}", properties.join(", "))))?;
        let symbols = [
            ("==", Operator::Equals),
            ("=", Operator::Equals),
            ("!=", Operator::Differs),
            ("in", Operator::In),
            ("notin", Operator::NotIn),
            (">", Operator::Above),
            ("<", Operator::Below),
        ];
        let operator = if negated {
            Operator::Absent
        } else {
            symbols.into_iter().find(|(symbol, _)| self.eat(symbol)).map_or(Operator::Exists, |(_, it)| it)
        };
        let values = match operator {
            Operator::Exists | Operator::Absent => Vec::new(),
            Operator::In | Operator::NotIn => self.list(["(", ")"], Self::value)?,
            Operator::Above | Operator::Below => {
                vec![self.word(|word| word.parse::<u32>().is_err().then(|| "a whole number".into()))?]
            }
            // Without this, a forgotten value would swallow the `for`.
            _ if [" for namespace", " for tenant"].iter().any(|suffix| self.rest.starts_with(suffix)) => {
                vec![Str::default()]
            }
            Operator::Equals | Operator::Differs => vec![self.value()?],
        };
        Ok(Clause { property, operator, values })
    }

    fn audience(&mut self) -> Result<(Group, Vec<Str>), Fault> {
        let Some(group) = [Group::Namespace, Group::Tenant].into_iter().find(|group| self.eat(group.word())) else {
            return self.fault("namespace or tenant");
        };
        self.expect("==")?;
        let name = |parser: &mut Self| {
            parser.word(|word| (word.is_empty() || !is_label_value(word)).then(|| format!("a {}'s name", group.word())))
        };
        Ok((group, self.list(["[", "]"], name)?))
    }
}

impl Group {
    pub fn word(self) -> &'static str {
        match self {
            Self::Namespace => "namespace",
            Self::Tenant => "tenant",
        }
    }
}

impl Expression {
    pub fn parse(text: &str, properties: &[&str]) -> Result<Self, Fault> {
        let mut parser = Parser { text, rest: text };
        let mut clauses = vec![parser.clause(properties)?];
        while parser.eat(",") {
            clauses.push(parser.clause(properties)?);
        }
        let audience = parser.eat("for").then(|| parser.audience()).transpose()?;
        parser.skip_space();
        if parser.rest.is_empty() { Ok(Self { clauses, audience }) } else { parser.fault("a comma, `for` or the end") }
    }

    pub fn admits<'a>(&self, property: impl Fn(&str) -> &'a str) -> bool {
        self.clauses.iter().all(|clause| {
            let value = property(&clause.property);
            let (listed, numbers) = (clause.values.iter().any(|it| it == value), || {
                value.parse::<i64>().ok().zip(clause.values[0].parse().ok())
            });
            match clause.operator {
                Operator::Equals | Operator::In => listed,
                Operator::Differs | Operator::NotIn => !listed,
                Operator::Exists => true,
                Operator::Absent => false,
                Operator::Above => numbers().is_some_and(|(value, limit)| value > limit),
                Operator::Below => numbers().is_some_and(|(value, limit)| value < limit),
            }
        })
    }
}

/// In the spelling that Service Catalog's webhook accepts: no space before a symbol.
impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (property, values) = (&self.property, self.values.join(", "));
        match self.operator {
            Operator::Equals => write!(f, "{property}=={values}"),
            Operator::Differs => write!(f, "{property}!={values}"),
            Operator::In => write!(f, "{property} in ({values})"),
            Operator::NotIn => write!(f, "{property} notin ({values})"),
            Operator::Exists => write!(f, "{property}"),
            Operator::Absent => write!(f, "!{property}"),
            Operator::Above => write!(f, "{property}>{values}"),
            Operator::Below => write!(f, "{property}<{values}"),
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.clauses.iter().format(","))?;
        self.audience.iter().try_for_each(|(group, names)| write!(f, " for {}==[{}]", group.word(), names.join(", ")))
    }
}
