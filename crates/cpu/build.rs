//! Tells the crate when it is built with no optimisation, as in a dependent's `cargo run`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs\ncargo::rustc-check-cfg=cfg(unoptimised)");
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-cfg=unoptimised");
    }
}
