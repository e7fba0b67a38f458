//! Kubernetes' `quantity` library: `quantity('1Gi').isLessThan(quantity('2G'))`.

use std::sync::{Arc, LazyLock};

use cel::extractors::This;
use cel::objects::Opaque;
use cel::{Context, DeclarationError, ExecutionError, Value};
use regex::Regex;

const ONE: i128 = 1_000_000_000;

/// In billionths, which is as fine as Kubernetes counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Quantity(i128);

#[derive(Debug, PartialEq, thiserror::Error)]
enum BadQuantity {
    #[error("that is not a quantity")]
    Malformed,
    /// The server caps or stretches these in ways of its own.
    #[error("that quantity is too large to compare here")]
    TooLarge,
}

impl Quantity {
    fn parse(text: &str) -> Result<Self, BadQuantity> {
        static FORMAT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([+-]?)([0-9]*)\.?([0-9]*)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?[0-9]+))?$")
                .expect("valid pattern")
        });
        let parts = FORMAT.captures(text).filter(|_| !text.is_empty()).ok_or(BadQuantity::Malformed)?;
        let rank = |group: usize, letters: &str| Some(letters.find(parts.get(group)?.as_str())? as i32);
        let value = || {
            let exponent = parts.get(6).map_or(Some(0), |it| it.as_str().parse::<i16>().ok())?;
            let decimal = rank(5, "num kMGTPE").map_or(exponent.into(), |rank| 3 * (rank - 3));
            let digits: i128 = format!("0{}{}", &parts[2], &parts[3]).parse().ok()?;
            let scaled = digits.checked_mul(1024_i128.pow(rank(4, " KMGTPE").unwrap_or(0).unsigned_abs()))?;
            let shift = decimal + 9 - i32::try_from(parts[3].len()).ok()?;
            let power = 10_i128.checked_pow(shift.unsigned_abs())?;
            // What is finer than a billionth is rounded up.
            if shift >= 0 { scaled.checked_mul(power) } else { Some(scaled.checked_add(power - 1)? / power) }
        };
        let size = value().filter(|size| size / ONE <= i64::MAX.into()).ok_or(BadQuantity::TooLarge)?;
        Ok(Self(if &parts[1] == "-" { -size } else { size }))
    }

    fn of(value: &Value) -> Result<Self, ExecutionError> {
        let quantity = if let Value::Opaque(opaque) = value { opaque.downcast_ref().copied() } else { None };
        quantity.ok_or_else(|| ExecutionError::unsupported_target_type(value.clone()))
    }
}

impl Opaque for Quantity {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Quantity"
    }
}

pub fn declare(root: &mut Context) -> Result<(), DeclarationError> {
    type Outcome = Result<Value, ExecutionError>;
    let failed = |cause| ExecutionError::function_error("quantity", cause);
    root.add_function("quantity", move |text: Arc<String>| -> Outcome {
        Ok(Value::Opaque(Arc::new(Quantity::parse(&text).map_err(failed)?)))
    })?;
    root.add_function("isQuantity", move |text: Arc<String>| -> Outcome {
        match Quantity::parse(&text) {
            Err(BadQuantity::TooLarge) => Err(failed(BadQuantity::TooLarge)),
            parsed => Ok(parsed.is_ok().into()),
        }
    })?;
    type Comparison = fn(std::cmp::Ordering) -> Value;
    let comparisons: [(&str, Comparison); 3] = [
        ("compareTo", |order| Value::Int(order as i64)),
        ("isLessThan", |order| order.is_lt().into()),
        ("isGreaterThan", |order| order.is_gt().into()),
    ];
    for (name, answer) in comparisons {
        root.add_function(name, move |This(this): This<Value>, other: Value| -> Outcome {
            Ok(answer(Quantity::of(&this)?.cmp(&Quantity::of(&other)?)))
        })?;
    }
    for (name, sign) in [("add", 1), ("sub", -1)] {
        root.add_function(name, move |This(this): This<Value>, other: Value| -> Outcome {
            let other = if let Value::Int(whole) = other { i128::from(whole) * ONE } else { Quantity::of(&other)?.0 };
            Ok(Value::Opaque(Arc::new(Quantity(Quantity::of(&this)?.0.saturating_add(sign * other)))))
        })?;
    }
    root.add_function("asApproximateFloat", |This(this): This<Value>| -> Outcome {
        Ok(Value::Float(Quantity::of(&this)?.0 as f64 / ONE as f64))
    })?;
    root.add_function("asInteger", |This(this): This<Value>| -> Outcome {
        let Quantity(size) = Quantity::of(&this)?;
        let whole = i64::try_from(size / ONE).ok().filter(|_| size % ONE == 0);
        whole.map(Value::Int).ok_or_else(|| ExecutionError::function_error("asInteger", "it is not a whole number"))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_notation_gives_its_size() {
        let sizes =
            [("1Ki", 1024 * ONE), ("1.5k", 1500 * ONE), ("250m", ONE / 4), ("-2e3", -2000 * ONE), (".5", ONE / 2)];
        for (text, size) in sizes.into_iter().chain([("0.1n", 1), ("1E", ONE * ONE * ONE), ("1E1", 10 * ONE)]) {
            assert_eq!(Quantity::parse(text), Ok(Quantity(size)), "{text}");
        }
        for text in ["", "1K", "1ki", "1 Gi", "1.2.3", "five"] {
            assert_eq!(Quantity::parse(text), Err(BadQuantity::Malformed), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::text::repeatable())]

        #[test]
        fn a_larger_unit_is_a_multiple_of_the_smaller(n in 0..1_000_000_i64, noise in "[-+0-9.eEKMi]{0,50}") {
            prop_assert_eq!(Quantity::parse(&format!("{n}Gi")), Quantity::parse(&format!("{}Mi", n * 1024)));
            prop_assert_eq!(Quantity::parse(&format!("{n}")), Quantity::parse(&format!("{}m", n * 1000)));
            prop_assert!(Quantity::parse(&noise).map_or(true, |it| it.0.abs() / ONE <= i64::MAX.into()));
        }
    }
}
