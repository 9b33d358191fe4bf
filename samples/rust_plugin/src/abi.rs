//! What this plugin uses of `<tenon/plugin.h>` and `<tenon/ops.h>`, which state the contracts.
//!
//! Constants have lost their `TENON_`. Two tables end early: their `struct_size` says so, and the
//! host takes the rest as zero (ABI-1).

use std::ffi::{c_char, c_void};

pub const ABI_MAJOR: u16 = 1;
pub const ABI_MINOR: u16 = 0;
pub const MAX_RANK: usize = 16;

pub type Status = i32;
pub const OK: Status = 0;
pub const FAILED: Status = 1;
pub const OUT_OF_MEMORY: Status = 3;
pub const BAD_INDEX: Status = 4;
pub const DIVISION_BY_ZERO: Status = 5;

pub const LOG_ERROR: i32 = 3;

pub const BOOL: u32 = 0;
pub const INT32: u32 = 4;
pub const INT64: u32 = 5;
pub const FLOAT32: u32 = 8;

pub const ATTR_INT: i32 = 1;
pub const ATTR_FLOAT: i32 = 2;

pub const LAYOUT_STRIDED: u32 = 2;
pub const KERNEL_IN_PLACE: u32 = 1 << 0;

pub const COMBINE_SUM: i64 = 0;
pub const COMBINE_PROD: i64 = 1;
pub const COMBINE_MAX: i64 = 2;
pub const COMBINE_MIN: i64 = 3;

pub const OP_COPY: u32 = 1;
pub const OP_FILL: u32 = 2;
pub const OP_ADD: u32 = 5;
pub const OP_SUB: u32 = 6;
pub const OP_MUL: u32 = 7;
pub const OP_DIV: u32 = 8;
pub const OP_MAXIMUM: u32 = 12;
pub const OP_EQ: u32 = 13;
pub const OP_LT: u32 = 14;
pub const OP_WHERE: u32 = 15;
pub const OP_SQRT: u32 = 23;
pub const OP_EXP: u32 = 24;
pub const OP_LOG: u32 = 26;
pub const OP_TANH: u32 = 30;
pub const OP_REDUCE: u32 = 33;
pub const OP_GATHER: u32 = 37;
pub const OP_MATMUL: u32 = 39;

pub const FILL_VALUE: usize = 0;
pub const REDUCE_DIM: usize = 0;
pub const REDUCE_COMBINER: usize = 1;
pub const GATHER_DIM: usize = 0;

/// A buffer, a device or a stream.
pub type Handle = *mut c_void;
/// A function that this plugin neither gives nor calls.
pub type Unused = Option<extern "C" fn()>;

#[repr(C)]
pub struct TenonHost {
    pub struct_size: u32,
    pub abi_major: u16,
    pub abi_minor: u16,
    pub fail: unsafe extern "C" fn(Status, *const c_char) -> Status,
    pub log: unsafe extern "C" fn(i32, *const c_char),
    pub thread_count: Unused,
}

#[repr(C)]
pub struct TenonDeviceInfo {
    pub struct_size: u32,
    pub flags: u32,
    pub name: [u8; 128],
    pub dtypes: u64,
    pub alignment: u64,
    pub max_allocation: u64,
    pub dl_device_type: i32,
    pub numerics: u32,
}

#[repr(C)]
pub struct TenonDeviceTable {
    pub struct_size: u32,
    pub reserved: u32,
    pub count: unsafe extern "C" fn(*mut i32) -> Status,
    pub describe: unsafe extern "C" fn(i32, *mut TenonDeviceInfo) -> Status,
    // Streams and events follow.
}

#[repr(C)]
pub struct TenonAllocation {
    pub struct_size: u32,
    pub reserved: u32,
    pub bytes: u64,
    pub alignment: u64,
    pub dtype: u32,
    pub rank: u32,
    pub shape: *const i64,
}

#[repr(C)]
pub struct TenonAllocatorTable {
    pub struct_size: u32,
    pub reserved: u32,
    pub allocate: unsafe extern "C" fn(Handle, *const TenonAllocation, *mut Handle) -> Status,
    pub release: extern "C" fn(Handle, Handle),
    pub upload: unsafe extern "C" fn(Handle, Handle, Handle, u64, *const u8, u64) -> Status,
    pub download: unsafe extern "C" fn(Handle, Handle, *mut u8, Handle, u64, u64) -> Status,
    pub copy: extern "C" fn(Handle, Handle, Handle, u64, Handle, u64, u64) -> Status,
    // Memory figures, copies to peers and pinned memory follow.
}

/// From `<dlpack/dlpack.h>`.
#[repr(C)]
pub struct DLTensor {
    pub data: Handle,
    pub device: [i32; 2],
    pub ndim: i32,
    pub dtype: [u16; 2],
    pub shape: *const i64,
    pub strides: *const i64,
    pub byte_offset: u64,
}

#[repr(C)]
pub struct TenonTensor {
    pub struct_size: u32,
    pub flags: u16,
    pub dtype: u16,
    pub dl: DLTensor,
    pub buffer_bytes: u64,
}

#[repr(C)]
pub struct TenonAttr {
    pub kind: i32,
    pub count: i32,
    pub r#as: AttrValue,
}

#[repr(C)]
pub union AttrValue {
    pub i: i64,
    pub f: f64,
    pub ints: *const i64,
}

#[repr(C)]
pub struct TenonCall {
    pub struct_size: u32,
    pub op: u32,
    pub dtype: u32,
    pub input_count: u32,
    pub output_count: u32,
    pub attr_count: u32,
    pub inputs: *const *const TenonTensor,
    pub outputs: *const *const TenonTensor,
    pub attrs: *const TenonAttr,
    pub host: *const TenonHost,
    pub device: Handle,
    pub stream: Handle,
    pub user_data: *const c_void,
    pub plan: *mut c_void,
    pub workspace: Unused,
    pub host_data: *mut c_void,
    pub op_name: *const c_char,
}

#[repr(C)]
pub struct TenonKernel {
    pub struct_size: u32,
    pub op: u32,
    pub dtypes: u64,
    pub run: unsafe extern "C" fn(*const TenonCall) -> Status,
    pub layout: u32,
    pub flags: u32,
    pub max_rank: u32,
    pub alignment: u32,
    pub user_data: *const c_void,
    pub prepare: Unused,
    pub release_plan: Unused,
}

#[repr(C)]
pub struct TenonPlugin {
    pub struct_size: u32,
    pub abi_major: u16,
    pub abi_minor: u16,
    pub kernel_stride: u32,
    pub kernel_count: u32,
    pub name: *const c_char,
    pub device: *const TenonDeviceTable,
    pub allocator: *const TenonAllocatorTable,
    pub kernels: *const TenonKernel,
    pub version: *const c_char,
    pub extensions: *const *const c_void,
}
