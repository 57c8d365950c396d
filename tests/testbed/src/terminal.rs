//! A program in a real pseudo-terminal, and the screen that a terminal would show.

use std::{
    fmt::Write as _,
    fs::File,
    io::{Read, Write},
    process::{Child, Command, ExitStatus},
    sync::{Arc, Mutex},
};

use nix::{
    pty::{Winsize, openpty},
    sys::{
        signal::{Signal, kill},
        termios::{LocalFlags, tcgetattr},
    },
    unistd::Pid,
};
use vt100::{Color, Parser, Screen};

use crate::{wait::poll_frequently, wait_for};

pub struct PseudoTerminal {
    child: Child,
    master: File,
    parser: Arc<Mutex<Parser>>,
}

impl PseudoTerminal {
    pub fn open(command: &Command, rows: u16, columns: u16) -> Self {
        let pty = openpty(&Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        // setsid makes it the controlling terminal, instead of the one that runs the tests.
        let mut session = Command::new("setsid");
        session.arg("--ctty").arg(command.get_program()).args(command.get_args()).env("TERM", "xterm-256color");
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => session.env(name, value),
                None => session.env_remove(name),
            };
        }
        let [input, output, errors] = [(); 3].map(|()| pty.slave.try_clone().unwrap());
        let child = session.stdin(input).stdout(output).stderr(errors).spawn().unwrap();
        let parser = Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0);
        let (master, parser) = (File::from(pty.master), Arc::new(Mutex::new(parser)));
        let (mut reader, shared) = (master.try_clone().unwrap(), parser.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                shared.lock().unwrap().process(&buffer[..count]);
            }
        });
        Self { child, master, parser }
    }

    pub fn get_screen(&self) -> Screen {
        self.parser.lock().unwrap().screen().clone()
    }

    #[track_caller]
    pub fn wait_for_screen(&self, condition: impl Fn(&str) -> bool) -> Screen {
        let screen = poll_frequently(|| Some(self.get_screen()).filter(|screen| condition(&screen.contents())));
        screen.unwrap_or_else(|| {
            panic!("timed out waiting for the screen, which shows:\n{}", self.get_screen().contents())
        })
    }

    pub fn send_keys(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    pub fn send_signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    /// Waits for the program to exit, and asserts that it has restored the terminal's screen and modes.
    pub fn wait_for_restore(&mut self) -> ExitStatus {
        let status = wait_for("the program to exit", || self.child.try_wait().unwrap());
        wait_for("the normal screen", || {
            Some(self.get_screen()).filter(|screen| !screen.alternate_screen() && !screen.hide_cursor())
        });
        assert!(tcgetattr(&self.master).unwrap().local_flags.contains(LocalFlags::ECHO | LocalFlags::ICANON));
        status
    }
}

impl Drop for PseudoTerminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn get_size(screen: &Screen) -> (u16, u16) {
    let (rows, columns) = screen.size();
    (rows.get(), columns.get())
}

pub fn has_colour(screen: &Screen) -> bool {
    let (rows, columns) = get_size(screen);
    (0..rows).any(|row| (0..columns).any(|column| screen.cell(row, column).unwrap().fgcolor() != Color::Default))
}

/// Renders the screen as SVG. Each word is positioned at its column, so any monospace font lines up.
pub fn render_svg(screen: &Screen) -> String {
    let (rows, columns) = get_size(screen);
    let (width, height) = (columns * 8 + 16, rows * 18 + 14);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' font-family='monospace' font-size='13'>\n\
         <rect width='100%' height='100%' rx='6' fill='#1c1f24'/>\n"
    );
    for row in 0..rows {
        let cells: Vec<_> = (0..columns).map(|column| (column, screen.cell(row, column).unwrap())).collect();
        let get_style = |cell: &vt100::Cell| {
            (cell.contents().trim().is_empty() && !cell.is_wide_continuation(), cell.fgcolor(), cell.bold())
        };
        for word in
            cells.chunk_by(|left, right| get_style(left.1) == get_style(right.1)).filter(|word| !get_style(word[0].1).0)
        {
            let (column, first) = word[0];
            let fill = match first.fgcolor() {
                Color::Idx(1) => "#ff6b6b",
                Color::Idx(6) => "#56b6c2",
                _ => "#d7dae0",
            };
            let text: String = word.iter().map(|(_, cell)| cell.contents()).collect();
            let (x, y, weight) = (8 + column * 8, 20 + row * 18, if first.bold() { " font-weight='bold'" } else { "" });
            let text = text.replace('&', "&amp;").replace('<', "&lt;");
            writeln!(svg, "<text x='{x}' y='{y}' fill='{fill}'{weight}>{text}</text>").unwrap();
        }
    }
    svg + "</svg>\n"
}
