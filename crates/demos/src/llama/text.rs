//! From a message to tokens.

use anyhow::{Context, Result, anyhow};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, context};
use tokenizers::Tokenizer;

/// A model's tokenizer, and its conventions.
#[derive(Debug)]
pub struct Text {
    /// Between text and tokens.
    pub tokenizer: Tokenizer,
    /// The tokens that end an answer.
    pub stops: Vec<u32>,
    pub(super) chat_template: Option<String>,
    /// The texts of the tokens that begin and end a sequence, for the template.
    pub(super) marks: [String; 2],
    /// A token that begins plain text, if the tokenizer doesn't add its own.
    pub(super) first: Option<u32>,
}

impl Text {
    fn encode(&self, text: &str, adds_marks: bool) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode(text, adds_marks).map_err(|cause| anyhow!(cause))?.get_ids().to_vec())
    }

    /// The tokens of plain text.
    pub fn raw(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.first.into_iter().chain(self.encode(text, true)?).collect())
    }

    /// The tokens of a chat that awaits the answer to `message`, if the model has a template.
    pub fn chat(&self, message: &str) -> Option<Result<Vec<u32>>> {
        let rendered = self.render(self.chat_template.as_ref()?, message);
        Some(
            rendered
                .context("can't use the chat template, which --raw leaves out")
                .and_then(|text| self.encode(&text, false)),
        )
    }

    /// With the settings that transformers gives Jinja.
    fn render(&self, template: &str, message: &str) -> Result<String, Error> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |reason: String| {
            Err::<(), _>(Error::new(ErrorKind::InvalidOperation, reason))
        });
        let (messages, [bos_token, eos_token]) =
            (vec![context! { role => "user", content => message }], self.marks.clone());
        environment
            .render_str(template, context! { messages, bos_token, eos_token, add_generation_prompt => true })
    }
}
