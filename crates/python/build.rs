//! Lets macOS link the module with Python's symbols left open.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
