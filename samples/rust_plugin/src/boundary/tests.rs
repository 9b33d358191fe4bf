//! Calls that a correct host never makes. Conformance covers those that it does.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use super::*;

thread_local! {
    static MESSAGE: RefCell<String> = const { RefCell::new(String::new()) };
}

unsafe extern "C" fn log(_level: i32, message: *const c_char) {
    // SAFETY: the plugin passes a C string.
    MESSAGE.set(unsafe { CStr::from_ptr(message) }.to_string_lossy().into());
}

unsafe extern "C" fn fail(status: Status, message: *const c_char) -> Status {
    // SAFETY: as for `log`.
    unsafe { log(LOG_ERROR, message) };
    status
}

/// A new buffer of 8 bytes, on a host that keeps its last message in `MESSAGE`.
fn buffer() -> Handle {
    static TEST_HOST: TenonHost = TenonHost {
        struct_size: size_of::<TenonHost>() as u32,
        abi_major: ABI_MAJOR,
        abi_minor: ABI_MINOR,
        fail,
        log,
        thread_count: None,
    };
    HOST.get_or_init(|| &TEST_HOST);
    Memory::lock().allocate(8).unwrap()
}

/// Calls `fill` on `count` floats.
fn fill(buffer: Handle, count: i64) -> Status {
    let kernel = entry(KERNELS.iter().find(|k| k.op == OP_FILL).unwrap());
    let out = TenonTensor {
        struct_size: size_of::<TenonTensor>() as u32,
        flags: 0,
        dtype: FLOAT32 as u16,
        dl: DLTensor {
            data: buffer,
            device: [0; 2],
            ndim: 1,
            dtype: [0; 2],
            shape: &count,
            strides: &1,
            byte_offset: 0,
        },
        buffer_bytes: 8,
    };
    let value = TenonAttr {
        kind: ATTR_FLOAT,
        count: 0,
        r#as: AttrValue { f: 1.0 },
    };
    let outputs = [ptr::from_ref(&out)];
    // SAFETY: a `TenonCall` may be all zeros, and its pointers outlive the call.
    unsafe {
        (kernel.run)(&TenonCall {
            dtype: FLOAT32,
            inputs: null(),
            output_count: 1,
            outputs: outputs.as_ptr(),
            attr_count: 1,
            attrs: &value,
            user_data: kernel.user_data,
            ..std::mem::zeroed()
        })
    }
}

#[test]
fn a_kernel_that_leaves_its_buffer_fails_and_the_next_one_runs() {
    let buffer = buffer();
    assert_eq!(fill(buffer, 3), FAILED);
    assert!(MESSAGE.take().starts_with("the plugin panicked: range end"));
    assert_eq!(fill(buffer, 2), OK);
}

#[test]
fn a_panic_keeps_its_text() {
    buffer();
    assert_eq!(guard(|| panic!("a\0b")), FAILED);
    assert_eq!(MESSAGE.take(), "the plugin panicked: a\\0b");
}

#[test]
fn a_copy_that_leaves_its_buffer_fails() {
    let (a, b) = (buffer(), buffer());
    for (offset, bytes) in [(4, 5), (9, 1), (u64::MAX, 2), (2, u64::MAX)] {
        assert_eq!(copy(null_mut(), null_mut(), a, 0, b, offset, bytes), FAILED);
        let expected = format!("{bytes} bytes at {offset} leave a buffer of 8");
        assert_eq!(MESSAGE.take(), expected);
    }
}

#[test]
fn a_buffer_that_was_released_is_unknown() {
    let buffer = buffer();
    release(null_mut(), buffer);
    assert_eq!(MESSAGE.take(), "");
    release(null_mut(), buffer);
    assert!(MESSAGE.take().starts_with("there is no buffer"));
    assert_eq!(fill(buffer, 1), FAILED);
}
