//! A glob that `globset` parses, and that is matched by interpreting the regular expression which `globset` emits.
//!
//! `globset`'s matchers are too large for a configuration at its size limit. For the 70,000 globs that fit in 1 MiB,
//! `GlobMatcher` takes 470 MiB and 2.9 s where this takes 30 MiB and 0.4 s, and a `GlobSet` fails to build.

use regex_syntax::ast::{Ast, ClassSet, ClassSetItem, ErrorKind, RepetitionKind, parse::Parser};

/// Enough to list every instance type in one pair of braces.
const MAX_GLOB_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, thiserror::Error)]
pub enum GlobError {
    #[error("a glob is longer than the limit of {} KiB: write it as a list of shorter ones", MAX_GLOB_BYTES / 1024)]
    TooLong,
    #[error(transparent)]
    Syntax(#[from] globset::Error),
    #[error("{glob:?}: {cause}")]
    InvalidRegex { glob: String, cause: ErrorKind },
    #[error("{0:?}: this kind of glob is not supported")]
    Unsupported(String),
}

#[derive(Clone, Debug)]
pub struct Glob(Box<[MatchStep]>);

#[derive(Clone, Debug)]
enum MatchStep {
    /// One byte in an inclusive range.
    Range(u8, u8),
    AnySequence,
    /// A bit set of the bytes that match.
    Class(Box<[u64; 4]>),
    Alternation(Box<[Glob]>),
}

impl Glob {
    pub fn parse(text: &str) -> Result<Self, GlobError> {
        if text.len() > MAX_GLOB_BYTES {
            return Err(GlobError::TooLong);
        }
        let tree = Parser::new()
            .parse(globset::Glob::new(text)?.regex())
            .map_err(|error| GlobError::InvalidRegex { glob: text.to_owned(), cause: error.kind().clone() })?;
        Self::from_tree(&tree).ok_or_else(|| GlobError::Unsupported(text.to_owned()))
    }

    fn from_tree(tree: &Ast) -> Option<Self> {
        let mut steps = Vec::new();
        add_steps(tree, &mut steps)?;
        Some(Self(steps.into()))
    }

    pub fn is_match(&self, value: &str) -> bool {
        self.advance_offsets(value.as_bytes(), vec![0]).last() == Some(&value.len())
    }

    /// From the offsets at which a match may start to those at which it can end, both sorted. Never backtracks.
    fn advance_offsets(&self, value: &[u8], mut offsets: Vec<usize>) -> Vec<usize> {
        let consume_byte = |offsets: &mut Vec<usize>, is_member: &dyn Fn(u8) -> bool| {
            offsets.retain(|&offset| value.get(offset).is_some_and(|&byte| is_member(byte)));
            offsets.iter_mut().for_each(|offset| *offset += 1);
        };
        for step in &self.0 {
            let Some(&first) = offsets.first() else { break };
            match step {
                MatchStep::Range(low, high) => consume_byte(&mut offsets, &|byte| (*low..=*high).contains(&byte)),
                MatchStep::Class(members) => {
                    consume_byte(&mut offsets, &|byte| members[usize::from(byte / 64)] >> (byte % 64) & 1 == 1)
                }
                MatchStep::AnySequence => offsets = (first..=value.len()).collect(),
                MatchStep::Alternation(globs) => {
                    offsets = globs.iter().flat_map(|glob| glob.advance_offsets(value, offsets.clone())).collect();
                    offsets.sort_unstable();
                    offsets.dedup();
                }
            }
        }
        offsets
    }
}

/// `None` for syntax that `globset` does not emit.
fn add_steps(tree: &Ast, steps: &mut Vec<MatchStep>) -> Option<()> {
    let step = match tree {
        // The only flag selects bytes, and the only assertions are the anchors at both ends.
        Ast::Empty(_) | Ast::Flags(_) | Ast::Assertion(_) => return Some(()),
        Ast::Concat(parts) => return parts.asts.iter().try_for_each(|part| add_steps(part, steps)),
        Ast::Group(group) => return add_steps(&group.ast, steps),
        Ast::Literal(literal) => u8::try_from(literal.c).ok().map(|byte| MatchStep::Range(byte, byte))?,
        Ast::Dot(_) => MatchStep::Range(u8::MIN, u8::MAX),
        Ast::Alternation(alternation) => {
            MatchStep::Alternation(alternation.asts.iter().map(Glob::from_tree).collect::<Option<_>>()?)
        }
        Ast::Repetition(repeated) => match (&repeated.op.kind, &*repeated.ast) {
            (RepetitionKind::ZeroOrMore, Ast::Dot(_)) => MatchStep::AnySequence,
            (RepetitionKind::ZeroOrOne, once) => {
                MatchStep::Alternation([Glob([].into()), Glob::from_tree(once)?].into())
            }
            _ => return None,
        },
        Ast::ClassBracketed(class) => {
            let ClassSet::Item(item) = &class.kind else { return None };
            let mut members = [0; 4];
            add_class_members(item, &mut members)?;
            MatchStep::Class(Box::new(members.map(|bits| if class.negated { !bits } else { bits })))
        }
        _ => return None,
    };
    steps.push(step);
    Some(())
}

fn add_class_members(item: &ClassSetItem, members: &mut [u64; 4]) -> Option<()> {
    let (low, high) = match item {
        ClassSetItem::Literal(literal) => (literal.c, literal.c),
        ClassSetItem::Range(range) => (range.start.c, range.end.c),
        ClassSetItem::Union(union) => return union.items.iter().try_for_each(|item| add_class_members(item, members)),
        _ => return None,
    };
    for byte in u8::try_from(low).ok()?..=u8::try_from(high).ok()? {
        members[usize::from(byte / 64)] |= 1 << (byte % 64);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use globset::GlobSet;
    use proptest::prelude::*;

    use super::*;
    use crate::util::build_proptest_config;

    const GLOB_TOKEN: &str = r"([ab./é, -]|\*|\*\*|\?|\\.|\[[!^]?[]abé&~^.ü-]{1,3}\]|\[\[:alpha:\]\])";

    fn generate_globs() -> impl Strategy<Value = String> {
        let pattern =
            format!(r"({GLOB_TOKEN}|\{{({GLOB_TOKEN}{{0,2}},?|\{{a,{GLOB_TOKEN}\}}){{0,3}}\}}){{0,4}}|\PC{{0,4}}");
        proptest::string::string_regex(&pattern).unwrap()
    }

    proptest! {
        #![proptest_config(build_proptest_config(2000))]

        #[test]
        fn matching_agrees_with_globset(text in generate_globs(), values in prop::collection::vec("[ab./é&\n-]{0,4}", 40)) {
            let expected = globset::Glob::new(&text).and_then(|glob| GlobSet::new([glob]));
            let actual = Glob::parse(&text);
            prop_assert_eq!(actual.is_ok(), expected.is_ok(), "{:?}", actual);
            if let (Ok(actual), Ok(expected)) = (actual, expected) {
                // The shortcuts of a `GlobSet` treat a value as a path, and miss one whose last part is `..`.
                for value in values.iter().chain([&text]).filter(|value| value.rsplit('/').next() != Some("..")) {
                    prop_assert_eq!(actual.is_match(value), expected.is_match(value), "{:?}", value);
                }
            }
        }
    }

    #[test]
    fn matching_does_not_backtrack_exponentially() {
        let glob = Glob::parse(&format!("{}b", "*{a,?}".repeat(100))).unwrap();
        assert!(!glob.is_match(&"a".repeat(256)) && glob.is_match(&format!("{}b", "a".repeat(255))));
    }
}
