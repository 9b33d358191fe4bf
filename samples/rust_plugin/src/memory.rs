//! The device's memory. A buffer's handle is a number, so the host could not follow it if it tried.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::abi::{self, Handle};
use crate::error::{Error, Result};

pub const CAPACITY: usize = 1 << 30;

/// The host places many tensors in one buffer, and a kernel's output may be its input. Cells allow
/// that, where `&mut [u8]` would not.
pub type Bytes = [Cell<u8>];

pub struct Memory {
    buffers: BTreeMap<usize, Vec<Cell<u8>>>,
    last_handle: usize,
    used: usize,
}

impl Memory {
    /// The host calls from many threads (ABI-4), and this device does one thing at a time. Rust
    /// never drops a static, so the memory is still there when the host exits (ABI-6).
    pub fn lock() -> MutexGuard<'static, Self> {
        static MEMORY: Mutex<Memory> = Mutex::new(Memory {
            buffers: BTreeMap::new(),
            last_handle: 0,
            used: 0,
        });
        // A kernel that panicked has spoiled only its own output.
        MEMORY.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn allocate(&mut self, len: usize) -> Result<Handle> {
        let free = CAPACITY - self.used;
        let mut buffer = Vec::new();
        // `vec!` would abort if the machine had no memory left (ALLOC-3).
        if len > free || buffer.try_reserve_exact(len).is_err() {
            let message = format!("cannot allocate {len} bytes, with {free} free");
            return Err(Error::new(abi::OUT_OF_MEMORY, message));
        }
        buffer.resize(len, Cell::new(0));
        self.used += len;
        self.last_handle += 1;
        self.buffers.insert(self.last_handle, buffer);
        Ok(ptr::without_provenance_mut(self.last_handle))
    }

    pub fn release(&mut self, handle: Handle) -> Result {
        self.used -= self.buffer(handle)?.len();
        self.buffers.remove(&handle.addr());
        Ok(())
    }

    pub fn buffer(&self, handle: Handle) -> Result<&Bytes> {
        match self.buffers.get(&handle.addr()) {
            Some(buffer) => Ok(buffer),
            None => Err(Error::failed(format!("there is no buffer {handle:?}"))),
        }
    }

    pub fn range(&self, handle: Handle, offset: u64, len: u64) -> Result<&Bytes> {
        let buffer = self.buffer(handle)?;
        let rest = buffer.get(offset as usize..);
        let range = rest.and_then(|rest| rest.get(..len as usize));
        range.ok_or_else(|| {
            let size = buffer.len();
            Error::failed(format!("{len} bytes at {offset} leave a buffer of {size}"))
        })
    }
}

pub fn write(bytes: &Bytes, values: impl IntoIterator<Item = u8>) {
    for (byte, value) in bytes.iter().zip(values) {
        byte.set(value);
    }
}
