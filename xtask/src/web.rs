//! Serves the web page.

use anyhow::Result;

use crate::site::Site;

#[derive(clap::Args)]
pub struct Options {
    /// The port on 127.0.0.1
    #[arg(long, default_value_t = 8080)]
    port: u16,
}

pub fn run(options: &Options) -> Result<()> {
    let site = Site::build("orthant-web", &[], "crates/web/page", options.port)?;
    println!("Open {} in a browser. Ctrl-C stops the server.", site.address());
    site.server.incoming_requests().for_each(|request| site.answer(request));
    Ok(())
}
