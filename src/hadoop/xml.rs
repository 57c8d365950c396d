//! The properties of one XML file and of the files that it includes.

use std::{
    io,
    path::{Path, PathBuf},
};

use roxmltree::{Document, Node, ParsingOptions};
use xmlparser::{ElementEnd, EntityDefinition, StrSpan, Stream, Token, Tokenizer};

use super::ExpansionLimitError;
use crate::util::fs::{MIB, read_text};

/// For a file with all that it includes. A whole `yarn-default.xml` is 0.2 MiB.
pub(super) const MAX_SIZE_BYTES: usize = 16 * MIB;
const MAX_INCLUDES: usize = 64;
const MAX_DEPTH: usize = 16;
// `roxmltree` searches each of these three linearly.
const MAX_ENTITIES: usize = 128;
const MAX_ATTRIBUTES_PER_ELEMENT: usize = 128;
const MAX_NAMESPACE_BINDINGS: usize = 256;
const XINCLUDE_NAMESPACE: &str = "http://www.w3.org/2001/XInclude";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{}, line {line}: {cause}", path.display())]
    Malformed { path: PathBuf, line: u32, cause: MalformedCause },
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Unreadable { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum MalformedCause {
    #[error(transparent)]
    Token(Box<xmlparser::Error>),
    #[error(transparent)]
    Syntax(Box<roxmltree::Error>),
    #[error("more than the limit of {limit} {items}")]
    TooMany { limit: usize, items: &'static str },
    #[error("the file with its entities and includes could exceed the limit of {} MiB", MAX_SIZE_BYTES / MIB)]
    TooLarge,
    #[error(transparent)]
    Expansion(#[from] ExpansionLimitError),
    #[error("the include has no href")]
    MissingHref,
    #[error("including {href} makes a cycle")]
    IncludeCycle { href: String },
    #[error("the included {} is not a file, and there is no fallback", path.display())]
    IncludeNotFound { path: PathBuf },
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct XmlParseError {
    pub line: u32,
    pub cause: MalformedCause,
}

pub struct Property {
    pub name: String,
    pub value: Option<String>,
    pub is_final: bool,
}

pub fn read_properties(path: &Path) -> Result<Vec<Property>, Error> {
    let mut reader = PropertyReader::default();
    reader.read_file(path)?;
    Ok(reader.properties)
}

#[derive(Default)]
struct PropertyReader {
    properties: Vec<Property>,
    /// The files being read, outermost first.
    include_stack: Vec<PathBuf>,
    include_count: usize,
    total_bytes: usize,
}

impl PropertyReader {
    fn read_file(&mut self, path: &Path) -> Result<(), Error> {
        let to_unreadable = |cause| Error::Unreadable { path: path.to_owned(), cause };
        let text = read_text(path, MAX_SIZE_BYTES).map_err(to_unreadable)?;
        let (document, size_bytes) = parse_with_limit(&text, MAX_SIZE_BYTES - self.total_bytes)
            .map_err(|XmlParseError { line, cause }| Error::Malformed { path: path.to_owned(), line, cause })?;
        self.total_bytes += size_bytes;
        self.include_stack.push(path.canonicalize().map_err(to_unreadable)?);
        self.visit_children(document.root(), path)?;
        self.include_stack.pop();
        Ok(())
    }

    fn visit_children(&mut self, parent: Node, path: &Path) -> Result<(), Error> {
        for node in parent.children().filter(Node::is_element) {
            match node.tag_name().name() {
                "property" => self.properties.extend(parse_property(node)),
                "include" if node.tag_name().namespace() == Some(XINCLUDE_NAMESPACE) => {
                    self.read_include(node, path)?
                }
                _ => self.visit_children(node, path)?,
            }
        }
        Ok(())
    }

    fn read_include(&mut self, node: Node, path: &Path) -> Result<(), Error> {
        let to_malformed = |cause| {
            let line = node.document().text_pos_at(node.range().start).row;
            Error::Malformed { path: path.to_owned(), line, cause }
        };
        let href = node.attribute("href").ok_or_else(|| to_malformed(MalformedCause::MissingHref))?;
        let target = path.parent().unwrap_or(path).join(href.trim_prefix("file:"));
        self.include_count += 1;
        if self.include_count > MAX_INCLUDES {
            return Err(to_malformed(MalformedCause::TooMany { limit: MAX_INCLUDES, items: "included files" }));
        }
        if target.canonicalize().is_ok_and(|target| self.include_stack.contains(&target)) {
            return Err(to_malformed(MalformedCause::IncludeCycle { href: href.to_owned() }));
        }
        if target.is_file() {
            return self.read_file(&target);
        }
        match node.children().find(|child| child.has_tag_name((XINCLUDE_NAMESPACE, "fallback"))) {
            Some(fallback) => self.visit_children(fallback, path),
            None => Err(to_malformed(MalformedCause::IncludeNotFound { path: target })),
        }
    }
}

/// An element takes precedence over an attribute, and empty text counts as absent.
fn parse_property(node: Node) -> Option<Property> {
    let get_field = |name: &str| {
        let texts = node
            .children()
            .filter(|child| child.tag_name().name() == name)
            .map(|element| element.children().filter(Node::is_text).filter_map(|text| text.text()).collect::<String>());
        texts.rev().find(|text| !text.is_empty()).or_else(|| node.attribute(name).map(str::to_owned))
    };
    Some(Property {
        name: get_field("name")?.trim().to_owned(),
        value: get_field("value"),
        is_final: get_field("final").is_some_and(|text| text == "true"),
    })
}

/// Parses any XML under this module's limits.
pub fn parse_xml(text: &str) -> Result<Document<'_>, XmlParseError> {
    Ok(parse_with_limit(text, MAX_SIZE_BYTES)?.0)
}

/// Also returns how much of `max_bytes` the document uses.
fn parse_with_limit(text: &str, max_bytes: usize) -> Result<(Document<'_>, usize), XmlParseError> {
    let size_bytes = estimate_expanded_size(text)?;
    if size_bytes > max_bytes {
        return Err(XmlParseError { line: 1, cause: MalformedCause::TooLarge });
    }
    let options = ParsingOptions {
        allow_dtd: true,
        attributes_limit: MAX_ATTRIBUTES_PER_ELEMENT as u32,
        namespaces_limit: MAX_NAMESPACE_BINDINGS as u32,
        ..ParsingOptions::default()
    };
    let document = Document::parse_with_options(text, options).map_err(|error| convert_error(error, text))?;
    Ok((document, size_bytes))
}

fn convert_error(error: roxmltree::Error, text: &str) -> XmlParseError {
    use roxmltree::Error::{AttributesLimitReached, NamespacesLimitReached, UnclosedRootNode, UnexpectedEndOfStream};
    let line = match error {
        // `roxmltree` reports these at the start of the text.
        UnclosedRootNode | UnexpectedEndOfStream => text.lines().count() as u32,
        _ => error.pos().row,
    };
    let cause = match error {
        AttributesLimitReached => MalformedCause::TooMany { limit: MAX_ATTRIBUTES_PER_ELEMENT, items: "attributes" },
        NamespacesLimitReached => MalformedCause::TooMany { limit: MAX_NAMESPACE_BINDINGS, items: "namespaces" },
        _ => MalformedCause::Syntax(error.into()),
    };
    XmlParseError { line, cause }
}

/// An upper bound on the text's size once its entities are expanded.
///
/// This needs a pass with `xmlparser`, because `roxmltree` has no option that limits the expanded size, the number of
/// entities or the depth: 400 KB of references to one long entity would allocate 10 GB. Rejecting DTDs instead would
/// reject files that Hadoop reads.
fn estimate_expanded_size(text: &str) -> Result<usize, XmlParseError> {
    /// `roxmltree`'s limit on the references inside one reference.
    const MAX_NESTED_REFERENCES: usize = 256;
    let check_limit = |span: StrSpan, count: usize, limit: usize, items| {
        if count <= limit {
            return Ok(());
        }
        let line = Stream::from(text).gen_text_pos_from(span.start()).row;
        Err(XmlParseError { line, cause: MalformedCause::TooMany { limit, items } })
    };
    let (mut depth, mut entity_count, mut max_entity_length, mut expansion_factor) = (0usize, 0, 0, 1);
    for token in Tokenizer::from(text) {
        match token
            .map_err(|error| XmlParseError { line: error.pos().row, cause: MalformedCause::Token(error.into()) })?
        {
            Token::ElementStart { span, .. } => check_limit(span, depth + 1, MAX_DEPTH, "levels of elements")?,
            Token::ElementEnd { end: ElementEnd::Open, .. } => depth += 1,
            Token::ElementEnd { end: ElementEnd::Close(..), .. } => depth = depth.saturating_sub(1),
            Token::EntityDeclaration { definition: EntityDefinition::EntityValue(value), .. } => {
                entity_count += 1;
                check_limit(value, entity_count, MAX_ENTITIES, "entities")?;
                // An entity's markup is not tokenized here, and adds to the depth.
                check_limit(value, value.matches('<').count(), MAX_DEPTH, "tags in an entity")?;
                max_entity_length = value.len().max(max_entity_length);
                if value.contains('&') {
                    expansion_factor = MAX_NESTED_REFERENCES;
                }
            }
            _ => {}
        }
    }
    Ok(text.matches('&').count().saturating_mul(max_entity_length * expansion_factor).saturating_add(text.len()))
}
