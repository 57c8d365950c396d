//! Brace expansion of a glob's text, so that each alternative can be normalized and validated separately.
//!
//! `globset` parses braces, but does not expose the alternatives.

/// Bounds the work, since each pair of braces multiplies the alternatives.
const MAX_EXPANSION_STEPS: usize = 64;

/// The brace-free globs that a valid `glob` stands for, or `None` if that takes more than `MAX_EXPANSION_STEPS`.
pub fn expand_braces(glob: &str) -> Option<Vec<String>> {
    let (mut pending, mut expanded) = (vec![glob.to_owned()], Vec::new());
    for _ in 0..MAX_EXPANSION_STEPS {
        let Some(text) = pending.pop() else { break };
        let Some(delimiters) = find_first_group(&text) else {
            expanded.push(text);
            continue;
        };
        if delimiters.len() > MAX_EXPANSION_STEPS {
            return None;
        }
        let (prefix, suffix) = (&text[..delimiters[0]], &text[delimiters.last()? + 1..]);
        let mut alternatives: Vec<&str> =
            delimiters.array_windows().map(|[start, end]| &text[start + 1..*end]).collect();
        // `globset` ignores an empty alternative.
        alternatives.retain(|alternative| !alternative.is_empty());
        if alternatives.is_empty() {
            alternatives.push("");
        }
        pending.extend(alternatives.iter().rev().map(|alternative| format!("{prefix}{alternative}{suffix}")));
    }
    pending.is_empty().then_some(expanded)
}

/// The offsets of the first outermost group's `{`, its top-level commas and its `}`.
fn find_first_group(text: &str) -> Option<Vec<usize>> {
    let (mut delimiters, mut depth) = (Vec::new(), 0);
    let mut bytes = text.bytes().enumerate().peekable();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'[' => {
                bytes.next_if(|(_, byte)| b"!^".contains(byte));
                // The first member of a class may be `]`.
                bytes.next();
                bytes.find(|(_, byte)| *byte == b']');
            }
            b'{' => {
                depth += 1;
                delimiters.extend((depth == 1).then_some(offset));
            }
            b',' if depth == 1 => delimiters.push(offset),
            b'}' if depth == 1 => return Some([delimiters, vec![offset]].concat()),
            b'}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_groups_expand() {
        assert_eq!(expand_braces("a{b,{c,d}e}{f,}").unwrap(), ["abf", "acef", "adef"]);
    }

    #[test]
    fn escaped_or_bracketed_delimiters_are_literal() {
        assert_eq!(expand_braces(r"{a\,b,[],}]}\{c").unwrap(), [r"a\,b\{c", r"[],}]\{c"]);
    }

    #[test]
    fn exponential_expansion_is_abandoned() {
        assert_eq!(expand_braces(&"{a,b}".repeat(100)), None);
    }
}
