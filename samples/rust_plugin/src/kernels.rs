//! The kernels. `<tenon/ops.h>` says what each computes; the host builds all other ops from them,
//! or runs those itself.

use crate::abi::*;
use crate::error::{Error, Result};
use crate::tensor::{Attr, Call, Element};

const FLOATS: u64 = 1 << FLOAT32;
pub const ALL_DTYPES: u64 = 1 << BOOL | 1 << INT32 | 1 << INT64 | FLOATS;

pub struct Kernel {
    pub op: u32,
    pub dtypes: u64,
    pub run: fn(&Call) -> Result,
}

const fn kernel(op: u32, dtypes: u64, run: fn(&Call) -> Result) -> Kernel {
    Kernel { op, dtypes, run }
}

/// One entry for a generic function in all dtypes. `copy` needs that: the host asks for a cast only
/// from an entry that has both of its dtypes.
macro_rules! generic {
    ($op:expr, $function:ident) => {
        kernel($op, ALL_DTYPES, |call| match call.dtype {
            BOOL => $function::<bool>(call),
            INT32 => $function::<i32>(call),
            INT64 => $function::<i64>(call),
            FLOAT32 => $function::<f32>(call),
            other => Err(unknown("dtype", other.into())),
        })
    };
}

pub static KERNELS: &[Kernel] = &[
    generic!(OP_COPY, copy),
    generic!(OP_FILL, fill),
    generic!(OP_EQ, eq),
    generic!(OP_LT, lt),
    generic!(OP_WHERE, select),
    generic!(OP_GATHER, gather),
    kernel(OP_ADD, FLOATS, |call| binary(call, |a: f32, b| a + b)),
    kernel(OP_SUB, FLOATS, |call| binary(call, |a: f32, b| a - b)),
    kernel(OP_MUL, FLOATS, |call| binary(call, |a: f32, b| a * b)),
    kernel(OP_DIV, FLOATS, |call| binary(call, |a: f32, b| a / b)),
    kernel(OP_DIV, 1 << INT64, divide_integers),
    kernel(OP_MAXIMUM, FLOATS, |call| binary(call, maximum)),
    kernel(OP_SQRT, FLOATS, |call| unary(call, f32::sqrt)),
    kernel(OP_EXP, FLOATS, |call| unary(call, f32::exp)),
    kernel(OP_LOG, FLOATS, |call| unary(call, f32::ln)),
    kernel(OP_TANH, FLOATS, |call| unary(call, f32::tanh)),
    kernel(OP_REDUCE, FLOATS, reduce),
    kernel(OP_MATMUL, FLOATS, matmul),
];

fn unknown(what: &str, number: i64) -> Error {
    Error::failed(format!("there is no {what} {number}"))
}

fn unary<T: Element, Out: Element>(call: &Call, f: impl Fn(T) -> Out) -> Result {
    let [x] = call.inputs()?;
    call.out.compute(|at| Ok(f(x.get(at))))
}

fn binary<T: Element, Out: Element>(call: &Call, f: impl Fn(T, T) -> Out) -> Result {
    let [a, b] = call.inputs()?;
    call.out.compute(|at| Ok(f(a.get(at), b.get(at))))
}

fn copy<T: Element>(call: &Call) -> Result {
    let [x] = call.inputs()?;
    match x.dtype {
        BOOL => unary(call, |x: bool| T::from_int(x.into())),
        INT32 => unary(call, |x: i32| T::from_int(x.into())),
        INT64 => unary(call, T::from_int),
        FLOAT32 => unary(call, T::from_float),
        other => Err(unknown("dtype", other.into())),
    }
}

fn fill<T: Element>(call: &Call) -> Result {
    let value = match call.attrs.get(FILL_VALUE) {
        Some(&Attr::Float(value)) => T::from_float(value as f32),
        _ => T::from_int(call.int(FILL_VALUE)?),
    };
    call.out.compute(|_| Ok(value))
}

fn eq<T: Element>(call: &Call) -> Result {
    binary(call, |a: T, b| a == b)
}

fn lt<T: Element>(call: &Call) -> Result {
    binary(call, |a: T, b| a < b)
}

fn select<T: Element>(call: &Call) -> Result {
    let [condition, a, b] = call.inputs()?;
    let chosen = |at: &_| if condition.get(at) { a } else { b };
    call.out.compute(|at| Ok(chosen(at).get::<T>(at)))
}

fn divide_integers(call: &Call) -> Result {
    let [a, b] = call.inputs()?;
    call.out.compute(|at| match b.get(at) {
        0 => Err(Error::new(DIVISION_BY_ZERO, "integer division by zero")),
        divisor => Ok(i64::wrapping_div(a.get(at), divisor)),
    })
}

// Unlike `f32::max` and `f32::min`, these keep a NaN.
fn maximum(a: f32, b: f32) -> f32 {
    if a > b || a.is_nan() { a } else { b }
}

fn minimum(a: f32, b: f32) -> f32 {
    if a < b || a.is_nan() { a } else { b }
}

fn reduce(call: &Call) -> Result {
    let [x] = call.inputs()?;
    let dim = call.int(REDUCE_DIM)? as usize;
    let (start, combine): (f32, fn(f32, f32) -> f32) = match call.int(REDUCE_COMBINER)? {
        COMBINE_SUM => (0.0, |a, b| a + b),
        COMBINE_PROD => (1.0, |a, b| a * b),
        COMBINE_MAX => (f32::NEG_INFINITY, maximum),
        COMBINE_MIN => (f32::INFINITY, minimum),
        other => return Err(unknown("combiner", other)),
    };
    let combined = |at: &_| Ok(x.line(at, dim).fold(start, combine));
    call.out.compute(combined)
}

fn gather<T: Element>(call: &Call) -> Result {
    let [x, index] = call.inputs()?;
    let dim = call.int(GATHER_DIM)? as usize;
    let size = x.shape[dim];
    call.out.compute(|at| {
        let mut from = *at;
        from[dim] = index.get(at);
        if !(0..size).contains(&from[dim]) {
            let message = format!("index {} is out of range for size {size}", from[dim]);
            return Err(Error::new(BAD_INDEX, message));
        }
        Ok(x.get::<T>(&from))
    })
}

fn matmul(call: &Call) -> Result {
    let [a, b] = call.inputs()?;
    let rank = call.out.shape.len();
    call.out.compute(|at| {
        let row = a.line::<f32>(at, rank - 1);
        let column = b.line::<f32>(at, rank - 2);
        Ok(row.zip(column).map(|(a, b)| a * b).sum::<f32>())
    })
}
