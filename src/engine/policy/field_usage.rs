//! The fields of `object` that a policy's expressions can read. Objects that agree on those get the same verdict.

use std::collections::BTreeMap;

use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};
use serde_json::Value;

#[derive(Debug, Default)]
pub struct FieldUsage {
    whole: bool,
    fields: BTreeMap<String, FieldUsage>,
}

impl FieldUsage {
    pub fn of<'a>(programs: impl IntoIterator<Item = &'a cel::Program>) -> Self {
        let mut reach = Self::default();
        programs.into_iter().for_each(|program| reach.add(&program.expression().expr));
        reach
    }

    /// Drops what cannot be read.
    pub fn cut(&self, value: &mut Value) {
        if let Some(fields) = value.as_object_mut().filter(|_| !self.whole) {
            fields.retain(|name, field| self.fields.get(name).map(|reach| reach.cut(field)).is_some());
        }
    }

    fn add(&mut self, expr: &Expr) {
        if let Some((path, only_presence)) = path_of(expr) {
            let end = path.into_iter().fold(self, |reach, name| reach.fields.entry(name.into()).or_default());
            end.whole |= !only_presence;
        } else {
            parts_of(expr).into_iter().for_each(|part| self.add(part));
        }
    }
}

/// The identifiers, field names and string literals in an expression.
pub fn names_in(program: &cel::Program) -> Vec<&str> {
    let (mut names, mut pending) = (Vec::new(), vec![&program.expression().expr]);
    while let Some(expr) = pending.pop() {
        names.extend(match expr {
            Expr::Ident(name) => Some(name.as_str()),
            Expr::Select(select) => Some(select.field.as_str()),
            other => text_of(other),
        });
        pending.extend(parts_of(expr));
    }
    names
}

/// The field of `object` that the expression names, and whether it only asks if the field is there.
fn path_of(expr: &Expr) -> Option<(Vec<&str>, bool)> {
    let (parent, name, only_presence) = match expr {
        Expr::Ident(name) if name == "object" => return Some((Vec::new(), false)),
        Expr::Select(select) => (&*select.operand, select.field.as_str(), select.test),
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (operators::OPT_SELECT | operators::INDEX | operators::OPT_INDEX, [parent, key]) => {
                (parent, text_of(&key.expr)?, false)
            }
            (operators::IN, [key, parent]) => (parent, text_of(&key.expr)?, true),
            _ => return None,
        },
        _ => return None,
    };
    let (mut path, _) = path_of(&parent.expr)?;
    path.push(name);
    Some((path, only_presence))
}

fn text_of(expr: &Expr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = expr { Some(text.inner()) } else { None }
}

fn parts_of(expr: &Expr) -> Vec<&Expr> {
    fn of_entries(entries: &[cel::common::ast::IdedEntryExpr]) -> Vec<&cel::IdedExpr> {
        let parts = entries.iter().flat_map(|entry| match &entry.expr {
            EntryExpr::StructField(field) => vec![&field.value],
            EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        });
        parts.collect()
    }
    let parts = match expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(it) => vec![&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => of_entries(&map.entries),
        Expr::Struct(message) => of_entries(&message.entries),
        Expr::Select(select) => vec![&*select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    };
    parts.into_iter().map(|part| &part.expr).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_keeps_what_an_expression_can_read_and_no_more() {
        let object = json!({"a": {"x": 1, "y": 2}, "b": [{"x": 1}], "c": "x"});
        let cases = [
            ("object.a.x == params.c", json!({"a": {"x": 1}})),
            ("object.?a[?'y'].orValue(0) > 0", json!({"a": {"y": 2}})),
            ("has(object.a) && !has(object.d)", json!({"a": {}})),
            ("'x' in object.a", json!({"a": {"x": 1}})),
            ("has(object.a) && size(object.a) > 1", json!({"a": {"x": 1, "y": 2}})),
            ("object.a[object.c] == 1", json!({"a": {"x": 1, "y": 2}, "c": "x"})),
            ("object.b.exists(it, {object.c: [object.a.y]} == it)", json!({"a": {"y": 2}, "b": [{"x": 1}], "c": "x"})),
            ("[object][0].c == 'x'", object.clone()),
        ];
        for (expression, expected) in cases {
            let mut cut = object.clone();
            FieldUsage::of([&super::super::language::compile(expression).expect("valid CEL")]).cut(&mut cut);
            assert_eq!(cut, expected, "{expression}");
        }
    }
}
