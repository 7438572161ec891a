use orthant_core::backend::Format;

/// The size of a workgroup that factors tiles. WGSL fixes it when the shader is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Room {
    /// 32 threads, and a 32×32 matrix if it is not in `c64`. Its barriers cost next to nothing.
    Narrow,
    /// 256 threads, and the workgroup memory that every adapter has.
    Kib16,
    /// 256 threads.
    Kib32,
    /// 256 threads.
    Kib48,
}

impl Room {
    /// From the smallest.
    pub const ALL: [Self; 4] = [Self::Narrow, Self::Kib16, Self::Kib32, Self::Kib48];

    /// Its threads.
    pub fn threads(self) -> usize {
        if self == Self::Narrow { 32 } else { 256 }
    }

    /// The most workgroup memory that it uses.
    pub fn bytes(self) -> usize {
        match self {
            Self::Narrow | Self::Kib16 => 16 << 10,
            Self::Kib32 => 32 << 10,
            Self::Kib48 => 48 << 10,
        }
    }

    /// The quads for its tiles. Each thread also has an element and two words.
    pub fn quads(self, format: Format) -> usize {
        match (self, format) {
            (Self::Narrow, Format::C32) => 33 * 17,
            (Self::Narrow, _) => 33 * 9,
            _ => (self.bytes() - self.threads() * (format.bytes() + 8)) / (4 * format.part().bytes()),
        }
    }
}
