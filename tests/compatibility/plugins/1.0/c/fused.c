/* "tenon.compile", by an interpreter. It fails on a kernel beyond the limits that it gave. */
#include <math.h>

#include "plain.h"

enum { MOST_OPERANDS = 6, MOST_DEPTH = 32 };

typedef struct {
  uint32_t kind, op, operand, depth;
  int32_t a, b;
  int64_t count, offset, strides[MOST_DEPTH];
  float constant;
} Step;

typedef struct {
  uint32_t count;
  Step steps[];
} Program;

static int32_t supports(uint32_t op, uint32_t dtype) {
  return dtype == TENON_FLOAT32 &&
         (op == TENON_OP_COPY || op == TENON_OP_ADD || op == TENON_OP_MUL || op == TENON_OP_RELU);
}

static void limits(TenonDevice* device, TenonCompileLimits* answer) {
  answer->max_operands = MOST_OPERANDS;
  answer->parallelism = 4;
}

static int is_within_limits(const TenonFusedKernel* kernel) {
  int is_within = kernel->input_count + kernel->output_count <= MOST_OPERANDS;
  for (uint32_t i = 0; i < kernel->input_count + kernel->output_count; ++i) {
    is_within &= kernel->operands[i]->dtype == TENON_FLOAT32 && kernel->operands[i]->length > 0;
  }
  for (uint32_t i = 0; i < kernel->step_count; ++i) {
    is_within &= kernel->steps[i]->kind <= TENON_STEP_REDUCE;
  }
  return is_within;
}

/* NULL declines the kernel. */
static Program* program_of(const TenonFusedKernel* kernel) {
  Program* program = malloc(sizeof *program + kernel->step_count * sizeof(Step));
  for (uint32_t i = 0; program != NULL && i < kernel->step_count; ++i) {
    const TenonStep* given = kernel->steps[i];
    if (given->depth >= MOST_DEPTH) {
      free(program);
      return NULL;
    }
    program->count = i + 1;
    program->steps[i] = (Step){.kind = given->kind,
                               .op = given->op,
                               .operand = given->operand,
                               .depth = given->depth,
                               .a = given->args[0],
                               .b = given->args[1],
                               .count = given->count,
                               .offset = given->offset,
                               .constant = (float)given->value.as.f};
    if (given->strides != NULL) {
      memcpy(program->steps[i].strides, given->strides, given->depth * sizeof(int64_t));
    }
  }
  return program;
}

static TenonStatus compile(TenonDevice* device, uint32_t count,
                           const TenonFusedKernel* const* fused, void** handles) {
  for (uint32_t i = 0; i < count; ++i) {
    if (!is_within_limits(fused[i])) {
      return host->fail(TENON_FAILED, "a kernel is beyond the limits");
    }
  }
  for (uint32_t i = 0; i < count; ++i) {
    handles[i] = program_of(fused[i]);
  }
  return TENON_OK;
}

static float combine(uint32_t combiner, float total, float next) {
  switch (combiner) {
    case TENON_COMBINE_SUM:
      return total + next;
    case TENON_COMBINE_PROD:
      return total * next;
    case TENON_COMBINE_MAX:
      return total > next || isnan(total) ? total : next;
    default:
      return total < next || isnan(total) ? total : next;
  }
}

static float* element(const TenonCall* call, const Step* step, const int64_t* iterations) {
  int64_t position = step->offset;
  for (uint32_t d = 0; d < step->depth; ++d) {
    position += step->strides[d] * iterations[d];
  }
  return (float*)tenon_data(step->operand < call->input_count
                                ? call->inputs[step->operand]
                                : call->outputs[step->operand - call->input_count]) +
         position;
}

static int is_first_term(const Program* program, const Step* step, const int64_t* iterations) {
  uint32_t d = program->steps[step->b].depth;
  while (d < step->depth && iterations[d] == 0) {
    ++d;
  }
  return d == step->depth;
}

static TenonStatus run(const TenonCall* call) {
  const Program* program = call->plan;
  int64_t iterations[MOST_DEPTH] = {0};
  uint32_t starts[MOST_DEPTH] = {0};
  float* values = calloc(program->count, sizeof(float));
  if (values == NULL) {
    return host->fail(TENON_OUT_OF_MEMORY, "calloc failed");
  }
  for (uint32_t at = 0; at < program->count; ++at) {
    const Step* step = &program->steps[at];
    switch (step->kind) {
      case TENON_STEP_LOOP:
        starts[step->depth] = at;
        iterations[step->depth] = 0;
        break;
      case TENON_STEP_END:
        if (++iterations[step->depth] < program->steps[starts[step->depth]].count) {
          at = starts[step->depth];
        }
        break;
      case TENON_STEP_CONSTANT:
        values[at] = step->constant;
        break;
      case TENON_STEP_LOAD:
        values[at] = *element(call, step, iterations);
        break;
      case TENON_STEP_STORE:
        *element(call, step, iterations) = values[step->a];
        break;
      case TENON_STEP_APPLY:
        values[at] = apply(step->op, values[step->a], step->b < 0 ? 0 : values[step->b]);
        break;
      case TENON_STEP_REDUCE:
        values[at] = is_first_term(program, step, iterations)
                         ? values[step->a]
                         : combine(step->op, values[at], values[step->a]);
        break;
    }
  }
  free(values);
  return TENON_OK;
}

static void release(TenonDevice* device, void* handle) { free(handle); }

const TenonCompileTable compile_table = {
    TENON_COMPILE_TABLE_HEADER, .supports = supports, .compile = compile, .run = run,
    .release = release,         .limits = limits,
};
