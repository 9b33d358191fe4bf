//! A kernel's view of its operands. Every access is checked against the buffer's bounds.

use std::array;

use crate::abi::MAX_RANK;
use crate::error::{Error, Result};
use crate::memory::{self, Bytes};

/// One of the device's dtypes. Conversions are those of the op `copy`.
pub trait Element: Copy + PartialOrd {
    fn load(bytes: &Bytes) -> Self;
    fn store(self, bytes: &Bytes);
    fn from_int(value: i64) -> Self;
    fn from_float(value: f32) -> Self;
}

impl Element for bool {
    fn load(bytes: &Bytes) -> Self {
        bytes[0].get() != 0
    }
    fn store(self, bytes: &Bytes) {
        bytes[0].set(self.into());
    }
    fn from_int(value: i64) -> Self {
        value != 0
    }
    fn from_float(value: f32) -> Self {
        value != 0.0
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Element for $number {
            fn load(bytes: &Bytes) -> Self {
                Self::from_ne_bytes(array::from_fn(|i| bytes[i].get()))
            }
            fn store(self, bytes: &Bytes) {
                memory::write(bytes, self.to_ne_bytes());
            }
            fn from_int(value: i64) -> Self {
                value as Self
            }
            fn from_float(value: f32) -> Self {
                value as Self
            }
        }
    )*};
}
numbers!(i32, i64, f32);

/// A position in a tensor. The entries past its rank are 0.
pub type Index = [i64; MAX_RANK];

pub struct Tensor<'a> {
    pub dtype: u32,
    pub shape: &'a [i64],
    /// In elements. Any of them may be zero or negative.
    pub strides: &'a [i64],
    pub buffer: &'a Bytes,
    pub byte_offset: usize,
}

impl Tensor<'_> {
    pub fn get<T: Element>(&self, at: &Index) -> T {
        T::load(self.element::<T>(self.distance(at)))
    }

    /// The elements along `dim` that agree with `at` in every other dimension.
    pub fn line<T: Element>(&self, at: &Index, dim: usize) -> impl Iterator<Item = T> {
        let stride = self.strides[dim];
        let first = self.distance(at) - at[dim] * stride;
        (0..self.shape[dim]).map(move |i| T::load(self.element::<T>(first + i * stride)))
    }

    /// Sets each element to `value` of its position, and stops at the first failure.
    pub fn compute<T: Element>(&self, value: impl Fn(&Index) -> Result<T>) -> Result {
        let mut at = Index::default();
        loop {
            value(&at)?.store(self.element::<T>(self.distance(&at)));
            let Some(dim) = (0..self.shape.len()).rfind(|&d| at[d] + 1 < self.shape[d]) else {
                return Ok(());
            };
            at[dim] += 1;
            at[dim + 1..self.shape.len()].fill(0);
        }
    }

    /// How many elements `at` lies after the first one in memory.
    fn distance(&self, at: &Index) -> i64 {
        self.strides.iter().zip(at).map(|(s, i)| s * i).sum()
    }

    fn element<T>(&self, distance: i64) -> &Bytes {
        let start = self.byte_offset as i64 + distance * size_of::<T>() as i64;
        &self.buffer[start as usize..][..size_of::<T>()]
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Attr {
    Int(i64),
    Float(f64),
}

pub struct Call<'a> {
    pub dtype: u32,
    pub inputs: Vec<Tensor<'a>>,
    pub attrs: Vec<Attr>,
    pub out: Tensor<'a>,
}

impl Call<'_> {
    pub fn inputs<const N: usize>(&self) -> Result<&[Tensor<'_>; N]> {
        let inputs = self.inputs.as_slice();
        let wrong = |_| Error::failed(format!("expected {N} inputs, and got {}", inputs.len()));
        inputs.try_into().map_err(wrong)
    }

    pub fn int(&self, position: usize) -> Result<i64> {
        match self.attrs.get(position) {
            Some(&Attr::Int(value)) => Ok(value),
            _ => Err(Error::failed(format!("attribute {position} is no integer"))),
        }
    }
}
