//! Every public call with extreme arguments gives the right answer or an error, and writes nothing if it refuses.

pub mod calls;
mod draw;
pub mod solves;
