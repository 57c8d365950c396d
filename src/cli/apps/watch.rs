//! `apps --watch`: the full-screen live view.

use std::{
    io::{self, IsTerminal},
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use ratatui::{
    Frame,
    crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers},
    layout::{Constraint, Layout, Rect},
    style::{Color, Style},
    text::{Line, Span},
    widgets::{LineGauge, Paragraph},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use super::{AppsArgs, SortColumn, tables};
use crate::{
    cli::{
        UsageError,
        render::{
            output::{self, ERROR_STYLE, HEADING_STYLE},
            table::{COLUMN_SEPARATOR, Cell},
            units::build_allocation_cells,
        },
    },
    cluster::ApplicationReport,
    util::text,
};

const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(100);
const REDRAW_INTERVAL: Duration = Duration::from_secs(1);
/// How overdue a refresh may be before the data is marked as stale.
const STALENESS_TIMEOUT: Duration = Duration::from_secs(5);
const HELP: &str =
    "sort: [m]emory [v]cores [g]pus [c]ontainers [a]ge [i]d [n]ame [u]ser   ↑↓ PgUp PgDn scroll   [q]uit";

/// Restores the terminal on drop. ratatui's panic hook does so on a panic.
struct TerminalGuard(ratatui::DefaultTerminal);

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        let _ = ratatui::try_restore();
    }
}

pub async fn run(args: &AppsArgs, fetch_report: impl AsyncFn() -> Result<ApplicationReport>) -> Result<()> {
    ensure!(io::stdout().is_terminal(), UsageError("--watch needs a terminal; for a script, use --json".to_owned()));
    let mut termination_signals = Vec::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup(), SignalKind::quit()] {
        let mut listener = signal(kind)?;
        termination_signals.push(stream::poll_fn(move |context| listener.poll_recv(context)));
    }
    let mut termination_signals = stream::select_all(termination_signals);
    let mut terminal = TerminalGuard(ratatui::try_init()?);
    let (sender, mut events) = mpsc::channel(64);
    std::thread::spawn(move || while event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {});

    let interval = args.interval.max(MIN_REFRESH_INTERVAL);
    let fetch_report = &fetch_report;
    let mut reports = pin!(stream::unfold(Duration::ZERO, async |delay| {
        tokio::time::sleep(delay).await;
        Some((fetch_report().await, interval))
    }));
    let mut view = WatchView {
        sort_column: args.sort,
        limit: args.limit,
        uses_colour: output::is_colour_enabled(),
        shows_usage: args.measure,
        interval,
        ..WatchView::default()
    };
    loop {
        terminal.0.draw(|frame| view.draw(frame))?;
        tokio::select! {
            Some(result) = reports.next() => view.update(result),
            event = events.recv() => match event {
                Some(Event::Key(key)) if !view.handle_key(key) => return Ok(()),
                Some(_) => {}
                None => return Ok(()),
            },
            _ = termination_signals.next() => return Ok(()),
            () = tokio::time::sleep(REDRAW_INTERVAL) => {}
        }
    }
}

#[derive(Default)]
struct WatchView {
    report: ApplicationReport,
    fetched_at: Option<Instant>,
    last_error: Option<String>,
    interval: Duration,
    sort_column: SortColumn,
    limit: Option<usize>,
    /// The index of the first visible row.
    scroll_offset: usize,
    page_size: usize,
    uses_colour: bool,
    shows_usage: bool,
}

impl WatchView {
    fn update(&mut self, result: Result<ApplicationReport>) {
        self.last_error = result.as_ref().err().map(ToString::to_string);
        if let Ok(report) = result {
            (self.report, self.fetched_at) = (report, Some(Instant::now()));
            self.sort_column.sort(&mut self.report.applications);
        }
    }

    /// Returns false to quit.
    fn handle_key(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char('q') | KeyCode::Esc => return false,
            KeyCode::Up | KeyCode::Char('k') => self.scroll_offset = self.scroll_offset.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.scroll_offset += 1,
            KeyCode::PageUp => self.scroll_offset = self.scroll_offset.saturating_sub(self.page_size),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll_offset += self.page_size,
            KeyCode::Home => self.scroll_offset = 0,
            KeyCode::End => self.scroll_offset = self.report.applications.len(),
            KeyCode::Char(initial) => {
                let mut columns = <SortColumn as clap::ValueEnum>::value_variants().iter();
                if let Some(sort_column) =
                    columns.find(|sort_column| get_column_name(**sort_column).starts_with(initial))
                {
                    (self.sort_column, self.scroll_offset) = (*sort_column, 0);
                    self.sort_column.sort(&mut self.report.applications);
                }
            }
            _ => {}
        }
        true
    }

    fn draw(&mut self, frame: &mut Frame) {
        let gauge_count = self.report.labels.len().min(usize::from(frame.area().height / 3)) as u16;
        let notes = self.report.notes.len().min(usize::from(frame.area().height / 8)) as u16;
        let [line, gauges_and_gap, notes] = [1, gauge_count + 1, notes].map(Constraint::Length);
        let heights = [line, gauges_and_gap, Constraint::Fill(1), notes, line];
        let [title, labels, applications, notes, help] = Layout::vertical(heights).areas(frame.area());
        frame.render_widget(self.build_title(), title);
        self.draw_labels(frame, labels, gauge_count.into());
        self.draw_applications(frame, applications);
        for (note, row) in self.report.notes.iter().zip(notes.rows()) {
            frame.render_widget(self.build_span(Cell::new(note)), row);
        }
        frame.render_widget(HELP, help);
    }

    fn build_title(&self) -> Span<'static> {
        let age = self.fetched_at.map(|fetched_at| fetched_at.elapsed());
        // A hung ResourceManager returns no error until the request times out, so the report's age is checked too.
        let overdue = age
            .is_some_and(|age| age.saturating_sub(self.interval) > STALENESS_TIMEOUT)
            .then_some("waiting for a response");
        self.build_span(match (age, self.last_error.as_deref().or(overdue)) {
            (Some(age), Some(cause)) => {
                Cell::styled(format!("STALE for {}: {cause}", tables::format_age(age.as_secs() as i64)), ERROR_STYLE)
            }
            (None, Some(cause)) => Cell::styled(cause, ERROR_STYLE),
            (None, None) => Cell::new("asking the ResourceManager"),
            (Some(_), None) => Cell::styled(
                format!(
                    "{}, by {}",
                    text::format_count(self.report.applications.len(), "application"),
                    get_column_name(self.sort_column)
                ),
                HEADING_STYLE,
            ),
        })
    }

    fn draw_labels(&self, frame: &mut Frame, area: Rect, count: usize) {
        let width = self.report.labels.keys().map(|label| label.to_string().len()).max().unwrap_or_default();
        for ((label, partition), row) in self.report.labels.iter().zip(area.rows()).take(count) {
            let fractions = build_allocation_cells(partition.used, partition.total).map(|cell| cell.text);
            let [memory, vcores, gpus] = &fractions;
            let caption = format!(
                "{label:<width$} {:>11} {memory:>15} {vcores:>11} vcores {gpus:>7} GPUs",
                text::format_count(partition.node_count, "node")
            );
            let ratio = partition.used.memory_mb as f64 / partition.total.memory_mb.max(1) as f64;
            let filled = if self.uses_colour { Style::new().fg(Color::Cyan) } else { Style::new() };
            let gauge =
                LineGauge::default().label(caption).filled_symbol("█").unfilled_symbol("░").filled_style(filled);
            frame.render_widget(gauge.ratio(ratio.clamp(0.0, 1.0)), row);
        }
    }

    fn draw_applications(&mut self, frame: &mut Frame, area: Rect) {
        let applications =
            &self.report.applications[..self.report.applications.len().min(self.limit.unwrap_or(usize::MAX))];
        self.page_size = usize::from(area.height).saturating_sub(1);
        self.scroll_offset = self.scroll_offset.min(applications.len().saturating_sub(self.page_size));
        let table = tables::build_table(
            &applications[self.scroll_offset..applications.len().min(self.scroll_offset + self.page_size)],
            self.shows_usage,
        );
        let build_line = |cells: Vec<Cell>| {
            cells.into_iter().flat_map(|cell| [self.build_span(cell), COLUMN_SEPARATOR.into()]).collect::<Line>()
        };
        frame.render_widget(
            Paragraph::new(table.render_lines(area.width.into()).map(build_line).collect::<Vec<_>>()),
            area,
        );
    }

    fn build_span(&self, cell: Cell) -> Span<'static> {
        let style = match cell.style {
            style if style == ERROR_STYLE && self.uses_colour => Style::new().red().bold(),
            style if style == ERROR_STYLE || style == HEADING_STYLE => Style::new().bold(),
            _ => Style::new(),
        };
        Span::styled(cell.text, style)
    }
}

fn get_column_name(sort_column: SortColumn) -> String {
    clap::ValueEnum::to_possible_value(&sort_column).map_or_default(|value| value.get_name().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_maximum_interval_does_not_overflow() {
        let view = WatchView { interval: Duration::MAX, fetched_at: Some(Instant::now()), ..WatchView::default() };
        assert_eq!(view.build_title().content, "0 applications, by memory");
    }
}
