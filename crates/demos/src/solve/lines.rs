//! A text file's lines and numbers, however they were saved.

use std::io::{BufReader, Bytes, Read};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// A file with no line ends is not read whole into memory.
const LONGEST_LINE: usize = 16 << 20;

/// Lines that end in LF, CRLF or CR, in UTF-8 or, after a BOM, UTF-16.
#[derive(Debug)]
pub struct Lines<R> {
    bytes: Bytes<BufReader<DecodeReaderBytes<R, Vec<u8>>>>,
    follows_return: bool,
    /// Of the last line given, from 1.
    pub number: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(file: R) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        Self { bytes: BufReader::new(decoded).bytes(), follows_return: false, number: 0 }
    }

    /// The next line that is not blank, without the space around it.
    pub fn next_line(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        loop {
            let byte = self.bytes.next().transpose()?;
            let ends_last_line =
                std::mem::replace(&mut self.follows_return, byte == Some(b'\r')) && byte == Some(b'\n');
            match byte {
                None if line.is_empty() => return Ok(None),
                Some(b'\n') if ends_last_line => {}
                None | Some(b'\n' | b'\r') => {
                    self.number += 1;
                    // Old Windows tools end a file with Ctrl-Z.
                    let text = String::from_utf8_lossy(&line)
                        .trim_matches(|c: char| c.is_whitespace() || c == '\x1a')
                        .to_owned();
                    if !text.is_empty() {
                        return Ok(Some(text));
                    }
                    line.clear();
                }
                Some(byte) => {
                    ensure!(line.len() < LONGEST_LINE, "the next line is longer than {LONGEST_LINE} bytes");
                    line.push(byte);
                }
            }
        }
    }

    /// The next line that holds data, without its comment.
    pub fn next_data(&mut self) -> Result<Option<String>> {
        while let Some(mut line) = self.next_line()? {
            line.truncate(line.find('%').unwrap_or(line.len()));
            if !line.is_empty() {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }
}

/// `text` for a message, cut short.
pub fn quoted(text: &str) -> String {
    let shown: String = text.chars().take(40).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}

/// A finite number. Fortran may write its exponent with D or Q, or with no letter if it has three digits.
pub fn number(word: &str) -> Result<f64> {
    let fortran = || {
        let bare = word.len().checked_sub(4).and_then(|at| word.split_at_checked(at));
        match bare.filter(|(digits, exponent)| {
            digits.contains('.') && exponent.starts_with(['+', '-']) && !digits.ends_with(char::is_alphabetic)
        }) {
            Some((digits, exponent)) => format!("{digits}e{exponent}").parse(),
            None => word.replace(['d', 'D', 'q', 'Q'], "e").parse(),
        }
    };
    let value: f64 = word
        .parse()
        .or_else(|_| fortran())
        .ok()
        .with_context(|| format!("{} is not a number", quoted(word)))?;
    ensure!(value.is_finite(), "{} is not a finite number", quoted(word));
    Ok(value)
}

pub fn whole_number(word: &str) -> Result<usize> {
    word.parse().ok().with_context(|| format!("{} is not a whole number in range", quoted(word)))
}
