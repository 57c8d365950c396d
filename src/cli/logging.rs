//! The log on standard error, as text or JSON.

use std::{
    fmt, io,
    sync::atomic::{AtomicBool, Ordering},
};

use tracing::{Event, Subscriber};
use tracing_subscriber::{
    EnvFilter,
    filter::filter_fn,
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::{self, Writer},
    },
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

static IS_JSON_FORMAT: AtomicBool = AtomicBool::new(false);

pub fn init_logging() {
    let env_filter = EnvFilter::try_from_default_env().ok().filter(|filter| !filter.to_string().is_empty());
    // Libraries log credentials and whole requests at the lower levels, so no `RUST_LOG` turns them on.
    let crate_filter = filter_fn(|event| event.target().starts_with(env!("CARGO_CRATE_NAME")));
    let format = tracing_subscriber::fmt::layer()
        .event_format(SwitchableFormat)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(env_filter.unwrap_or_else(|| EnvFilter::new("info")))
        .with(crate_filter)
        .with(format)
        .init();
}

pub fn set_json_format(is_json: bool) {
    IS_JSON_FORMAT.store(is_json, Ordering::Relaxed);
}

/// Lets a reload change the format.
struct SwitchableFormat;

impl<S, N> FormatEvent<S, N> for SwitchableFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let format = format::format().with_target(false);
        match IS_JSON_FORMAT.load(Ordering::Relaxed) {
            true => format.json().flatten_event(true).format_event(context, writer, event),
            false => format.format_event(context, writer, event),
        }
    }
}
