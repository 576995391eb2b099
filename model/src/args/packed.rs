//! The bytes of a kernel's parameter, with a table of named slots.

use std::borrow::Cow;
use std::fmt;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::{Packer, Scalar, ScalarType, TensorMap};
use crate::Operand;
use crate::problem::OperandMap;

/// What a launch puts into a slot that a plan left unbound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The address of one of the caller's buffers.
    Buffer(Operand),
    /// The address of the workspace, plus this many bytes.
    Workspace(u64),
    /// The factor of the convolution, an f32.
    Alpha,
    /// The factor of the old output, an f32.
    Beta,
}

/// The value of every [`Source`] in one launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sources {
    /// The address of each operand. A kernel gets null for one that its problem lacks.
    pub buffers: OperandMap<u64>,
    /// The address of the workspace.
    pub workspace: u64,
    /// The factor of the convolution.
    pub alpha: f32,
    /// The factor of the old output.
    pub beta: f32,
}

/// A misuse of [`KernelArguments`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ArgumentError {
    #[error("there is already a kernel argument named `{0}`")]
    Duplicate(String),
    #[error("there is no kernel argument named `{0}`")]
    Unknown(String),
    #[error("kernel argument `{0}` is already bound")]
    AlreadyBound(String),
    #[error("kernel argument `{0}` is unbound; bind it before the launch")]
    Unbound(String),
    #[error("kernel argument `{name}` has type {actual}, not {requested}")]
    WrongType { name: String, actual: ScalarType, requested: ScalarType },
}

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub name: String,
    pub ty: ScalarType,
    pub offset: usize,
}

impl Record {
    pub(super) fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.ty.size()
    }

    fn expect<T: Scalar>(&self) -> Result<(), ArgumentError> {
        if self.ty == T::TYPE {
            return Ok(());
        }
        let name = self.name.clone();
        Err(ArgumentError::WrongType { name, actual: self.ty, requested: T::TYPE })
    }
}

/// A slot that a launch fills, with what makes that quick.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unbound {
    /// The position of the slot's record, and the record's offset.
    pub index: usize,
    offset: usize,
    pub source: Option<Source>,
    /// The [index](Operand::index) of the operand, if the source is a buffer.
    buffer: Option<usize>,
}

impl Unbound {
    pub fn new(index: usize, offset: usize, source: Option<Source>) -> Self {
        let buffer = match source {
            Some(Source::Buffer(operand)) => Some(operand.index()),
            _ => None,
        };
        Self { index, offset, source, buffer }
    }
}

/// Arguments packed by C's rules, with zeroed padding.
#[derive(Clone, Debug, Default)]
pub struct KernelArguments {
    pub(super) bytes: Vec<u8>,
    pub(super) records: Cow<'static, [Record]>,
    pub(super) unbound: Vec<Unbound>,
    /// The offsets of tensor maps.
    pub(super) maps: Vec<usize>,
}

impl KernelArguments {
    /// No arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a slot that holds `value`.
    pub fn append<T: Scalar>(&mut self, name: &str, value: T) -> Result<(), ArgumentError> {
        self.check_new(name).map(|()| self.push(name, Some(value)))
    }

    /// Appends a zeroed slot that must be bound before the launch.
    pub fn append_unbound<T: Scalar>(&mut self, name: &str) -> Result<(), ArgumentError> {
        self.check_new(name).map(|()| self.push::<T>(name, None))
    }

    /// Fills the unbound slot `name`.
    pub fn bind<T: Scalar>(&mut self, name: &str, value: T) -> Result<(), ArgumentError> {
        let Some(at) = self.unbound.iter().position(|u| self.records[u.index].name == name) else {
            let known = self.check_new(name).is_err();
            let error = if known { ArgumentError::AlreadyBound } else { ArgumentError::Unknown };
            return Err(error(name.to_owned()));
        };
        let record = &self.records[self.unbound[at].index];
        record.expect::<T>()?;
        value.write(&mut self.bytes[record.range()]);
        self.unbound.remove(at);
        Ok(())
    }

    /// Copies the arguments to the start of `room`, which has at least their [`size`](Self::size),
    /// and fills in each slot that has a [`Source`]. A tensor map takes its address, with which it
    /// starts.
    pub fn bind_copy<'a>(
        &self,
        sources: &Sources,
        room: &'a mut [MaybeUninit<u8>],
    ) -> Result<&'a mut [u8], ArgumentError> {
        fn put<T: Scalar>(value: T, slot: &mut [u8]) {
            value.write(&mut slot[..size_of::<T>()]);
        }
        let copy = room[..self.size()].write_copy_of_slice(&self.bytes);
        for Unbound { index, offset, source, buffer } in &self.unbound {
            let slot = &mut copy[*offset..];
            match (buffer, source) {
                (Some(buffer), _) => put(sources.buffers.0[*buffer], slot),
                (_, Some(Source::Workspace(offset))) => put(sources.workspace + offset, slot),
                (_, Some(Source::Alpha)) => put(sources.alpha, slot),
                (_, Some(Source::Beta)) => put(sources.beta, slot),
                _ => return Err(ArgumentError::Unbound(self.records[*index].name.clone())),
            }
        }
        Ok(copy)
    }

    /// Replaces the [`Source`] of every slot that has one.
    pub fn redirect(&mut self, replace: impl Fn(Source) -> Source) {
        for slot in &mut self.unbound {
            *slot = Unbound::new(slot.index, slot.offset, slot.source.map(&replace));
        }
    }

    /// The size in bytes, whether or not every slot is bound.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The bytes to launch with; an error while a slot is unbound.
    pub fn bytes(&self) -> Result<&[u8], ArgumentError> {
        match self.unbound.first() {
            Some(slot) => Err(ArgumentError::Unbound(self.records[slot.index].name.clone())),
            None => Ok(&self.bytes),
        }
    }

    /// The slots in order, without the padding.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot<'_>> + Clone {
        self.records.iter().enumerate().map(|(index, record)| Slot {
            record,
            bytes: &self.bytes[record.range()],
            unbound: self.unbound.iter().find(|unbound| unbound.index == index),
        })
    }

    /// The offsets of the slots that hold a [`TensorMap`].
    pub fn tensor_maps(&self) -> &[usize] {
        &self.maps
    }

    fn check_new(&self, name: &str) -> Result<(), ArgumentError> {
        match self.records.iter().any(|record| record.name == name) {
            true => Err(ArgumentError::Duplicate(name.to_owned())),
            false => Ok(()),
        }
    }

    fn push<T: Scalar>(&mut self, name: &str, value: Option<T>) {
        let offset = self.size().next_multiple_of(T::TYPE.alignment());
        self.records.to_mut().push(Record { name: name.to_owned(), ty: T::TYPE, offset });
        self.bytes.resize(offset + T::TYPE.size(), 0);
        Packer { next: self.records.len() - 1, packed: self }.put(value, None);
    }
}

/// One line for each slot and each run of padding.
impl fmt::Display for KernelArguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let padding = |f: &mut fmt::Formatter<'_>, from: usize, to: usize| match from < to {
            true => writeln!(f, "[{from}..={}] <padding>", to - 1),
            false => Ok(()),
        };
        let mut end = 0;
        for slot in self.slots() {
            padding(f, end, slot.offset())?;
            end = slot.record.range().end;
            writeln!(f, "[{}..={}] {slot}", slot.offset(), end - 1)?;
        }
        padding(f, end, self.size())
    }
}

/// One named argument.
#[derive(Clone, Copy, Debug)]
pub struct Slot<'a> {
    record: &'a Record,
    bytes: &'a [u8],
    unbound: Option<&'a Unbound>,
}

impl<'a> Slot<'a> {
    /// The slot's name, such as `input.strides[2]`.
    pub fn name(&self) -> &'a str {
        &self.record.name
    }

    /// The slot's offset in bytes.
    pub fn offset(&self) -> usize {
        self.record.offset
    }

    /// The slot's type.
    pub fn ty(&self) -> ScalarType {
        self.record.ty
    }

    /// What each launch puts into the slot, unless its value is fixed.
    pub fn source(&self) -> Option<Source> {
        self.unbound?.source
    }

    /// The slot's bytes, with zeros for what is unbound.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The slot's bytes in memory order, as hexadecimal digits.
    pub fn hex(&self) -> String {
        base16ct::lower::encode_string(self.bytes)
    }

    /// The slot's value; an error if it is unbound or of another type.
    pub fn get<T: Scalar>(&self) -> Result<T, ArgumentError> {
        self.record.expect::<T>()?;
        match self.unbound.is_none() {
            true => Ok(T::read(self.bytes)),
            false => Err(ArgumentError::Unbound(self.name().to_owned())),
        }
    }
}

impl fmt::Display for Slot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.unbound.is_some() {
            return write!(f, "{}: <unbound>", self.name());
        }
        let value = match self.record.ty {
            ScalarType::U8 => u8::read(self.bytes).to_string(),
            ScalarType::I32 => i32::read(self.bytes).to_string(),
            ScalarType::U32 => u32::read(self.bytes).to_string(),
            ScalarType::I64 => i64::read(self.bytes).to_string(),
            ScalarType::U64 => u64::read(self.bytes).to_string(),
            ScalarType::F32 => f32::read(self.bytes).to_string(),
            ScalarType::F64 => f64::read(self.bytes).to_string(),
            ScalarType::Pointer => format!("{:#x}", u64::read(self.bytes)),
            ScalarType::TensorMap => format!("{:?}", TensorMap::read(self.bytes)),
        };
        write!(f, "{}: {} ({value})", self.name(), self.hex())
    }
}
