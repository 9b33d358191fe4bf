//! The functions that the host calls, and all of the plugin's unsafe code.
//!
//! Each relies on ABI-5: what the host points at is valid until the function returns.

use std::ffi::CString;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::{ptr, slice};

use crate::abi::*;
use crate::error::{Error, Result};
use crate::kernels::{ALL_DTYPES, KERNELS, Kernel};
use crate::memory::{self, CAPACITY, Memory};
use crate::tensor::{Attr, Call, Tensor};

#[cfg(panic = "abort")]
compile_error!("a plugin never aborts (ABI-3), so its panics must unwind");

static HOST: OnceLock<&TenonHost> = OnceLock::new();

/// Runs `body`, and turns a panic into a failure (ABI-3).
fn catch(body: impl FnOnce() -> Result) -> Result {
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(panic.downcast_ref().copied()).unwrap_or("?");
        Err(Error::failed(format!("the plugin panicked: {cause}")))
    })
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Runs `body`, and tells the host why it failed, if it does.
fn guard(body: impl FnOnce() -> Result) -> Status {
    match (catch(body), HOST.get()) {
        (Ok(()), _) => OK,
        (Err(error), None) => error.status,
        // SAFETY: the message ends in a NUL, and the host copies it.
        (Err(error), Some(host)) => unsafe {
            (host.fail)(error.status, c_string(&error.message).as_ptr())
        },
    }
}

/// As `slice::from_raw_parts`, but C may pass NULL for an empty array.
unsafe fn array<'a, T>(first: *const T, len: usize) -> &'a [T] {
    match len {
        0 => &[],
        // SAFETY: the caller's.
        _ => unsafe { slice::from_raw_parts(first, len) },
    }
}

unsafe extern "C" fn count(count: *mut i32) -> Status {
    // SAFETY: ABI-5.
    unsafe { count.write(1) };
    OK
}

unsafe extern "C" fn describe(_index: i32, info: *mut TenonDeviceInfo) -> Status {
    const NAME: &[u8] = b"a device in safe Rust\0";
    // SAFETY: ABI-5, and the host has zeroed it.
    let info = unsafe { &mut *info };
    info.name[..NAME.len()].copy_from_slice(NAME);
    info.dtypes = ALL_DTYPES;
    info.max_allocation = CAPACITY as u64;
    OK
}

unsafe extern "C" fn allocate(
    _device: Handle,
    request: *const TenonAllocation,
    buffer: *mut Handle,
) -> Status {
    guard(|| {
        // SAFETY: ABI-5.
        unsafe { buffer.write(Memory::lock().allocate((*request).bytes as usize)?) };
        Ok(())
    })
}

extern "C" fn release(_device: Handle, buffer: Handle) {
    let released = catch(|| Memory::lock().release(buffer));
    if let (Err(error), Some(host)) = (released, HOST.get()) {
        // SAFETY: the message ends in a NUL.
        unsafe { (host.log)(LOG_ERROR, c_string(&error.message).as_ptr()) };
    }
}

unsafe extern "C" fn upload(
    _device: Handle,
    _stream: Handle,
    buffer: Handle,
    offset: u64,
    source: *const u8,
    bytes: u64,
) -> Status {
    guard(|| {
        let memory = Memory::lock();
        let target = memory.range(buffer, offset, bytes)?;
        // SAFETY: ABI-5. Cells may be written to, and the host has no address of any of them.
        unsafe { source.copy_to_nonoverlapping(target.as_ptr() as *mut u8, target.len()) };
        Ok(())
    })
}

unsafe extern "C" fn download(
    _device: Handle,
    _stream: Handle,
    target: *mut u8,
    buffer: Handle,
    offset: u64,
    bytes: u64,
) -> Status {
    guard(|| {
        let memory = Memory::lock();
        let source = memory.range(buffer, offset, bytes)?;
        // SAFETY: as in `upload`.
        unsafe { target.copy_from_nonoverlapping(source.as_ptr().cast(), source.len()) };
        Ok(())
    })
}

extern "C" fn copy(
    _device: Handle,
    _stream: Handle,
    target: Handle,
    target_offset: u64,
    source: Handle,
    source_offset: u64,
    bytes: u64,
) -> Status {
    guard(|| {
        let memory = Memory::lock();
        let source = memory.range(source, source_offset, bytes)?;
        let target = memory.range(target, target_offset, bytes)?;
        memory::write(target, source.iter().map(|byte| byte.get()));
        Ok(())
    })
}

/// The caller lets the result go before it returns to the host.
unsafe fn tensor(memory: &Memory, operand: *const TenonTensor) -> Result<Tensor<'_>> {
    // SAFETY: ABI-5. No op of this plugin has an optional operand, which could be NULL.
    let TenonTensor { dtype, dl, .. } = unsafe { &*operand };
    // SAFETY: both arrays are always filled.
    let [shape, strides] = [dl.shape, dl.strides].map(|d| unsafe { array(d, dl.ndim as usize) });
    Ok(Tensor {
        dtype: u32::from(*dtype),
        shape,
        strides,
        buffer: memory.buffer(dl.data)?,
        byte_offset: dl.byte_offset as usize,
    })
}

fn attr(attr: &TenonAttr) -> Result<Attr> {
    match attr.kind {
        // SAFETY: the kind says which member of the union is set.
        ATTR_INT => Ok(Attr::Int(unsafe { attr.r#as.i })),
        // SAFETY: likewise.
        ATTR_FLOAT => Ok(Attr::Float(unsafe { attr.r#as.f })),
        kind => Err(Error::failed(format!("an attribute is of kind {kind}"))),
    }
}

/// The `run` of every entry. Its `user_data` says which kernel is meant.
unsafe extern "C" fn run(call: *const TenonCall) -> Status {
    // SAFETY: ABI-5. Every op has an output, and `entry` made `user_data` of a static `Kernel`.
    guard(|| unsafe {
        let call = &*call;
        let kernel = &*call.user_data.cast::<Kernel>();
        let inputs = array(call.inputs, call.input_count as usize).iter();
        let attrs = array(call.attrs, call.attr_count as usize).iter();
        let memory = Memory::lock();
        (kernel.run)(&Call {
            dtype: call.dtype,
            inputs: inputs.map(|&x| tensor(&memory, x)).collect::<Result<_>>()?,
            attrs: attrs.map(attr).collect::<Result<_>>()?,
            out: tensor(&memory, *call.outputs)?,
        })
    })
}

fn entry(kernel: &'static Kernel) -> TenonKernel {
    TenonKernel {
        struct_size: size_of::<TenonKernel>() as u32,
        op: kernel.op,
        dtypes: kernel.dtypes,
        run,
        layout: LAYOUT_STRIDED,
        // The host makes use of this only for elementwise ops.
        flags: KERNEL_IN_PLACE,
        max_rank: 0,
        alignment: 0,
        user_data: ptr::from_ref(kernel).cast(),
        prepare: None,
        release_plan: None,
    }
}

static DEVICE: TenonDeviceTable = TenonDeviceTable {
    struct_size: size_of::<TenonDeviceTable>() as u32,
    reserved: 0,
    count,
    describe,
};

static ALLOCATOR: TenonAllocatorTable = TenonAllocatorTable {
    struct_size: size_of::<TenonAllocatorTable>() as u32,
    reserved: 0,
    allocate,
    release,
    upload,
    download,
    copy,
};

/// The one symbol that the library exports.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenon_plugin_init(
    host: &'static TenonHost,
    plugin: *mut *const TenonPlugin,
) -> Status {
    HOST.get_or_init(|| host);
    guard(|| {
        // What the host is given stays valid until the process ends (ABI-5).
        let kernels = Vec::from_iter(KERNELS.iter().map(entry)).leak();
        let tables = Box::leak(Box::new(TenonPlugin {
            struct_size: size_of::<TenonPlugin>() as u32,
            abi_major: ABI_MAJOR,
            abi_minor: ABI_MINOR,
            kernel_stride: size_of::<TenonKernel>() as u32,
            kernel_count: kernels.len() as u32,
            name: c"rust".as_ptr(),
            device: &DEVICE,
            allocator: &ALLOCATOR,
            kernels: kernels.as_ptr(),
            version: concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast(),
            extensions: ptr::null(),
        }));
        // SAFETY: ABI-5.
        unsafe { plugin.write(tables) };
        Ok(())
    })
}

#[cfg(test)]
mod tests;
