"""The public functions that `__tenon_function__` deliberately does not intercept, by namespace.

A public function is either `@overridable` or named here: test_overrides_coverage.py checks that.
"""

_SETTINGS = """
    are_deterministic_algorithms_enabled backend_options fallback_counts get_autocast_dtype
    get_default_device get_default_dtype get_fallback_policy get_float32_matmul_precision
    get_num_threads is_autocast_enabled is_deterministic_algorithms_warn_only_enabled
    is_grad_enabled is_inference_mode_enabled set_backend_option set_default_device
    set_default_dtype set_fallback_policy set_float32_matmul_precision set_num_threads
    set_printoptions use_deterministic_algorithms
"""
_SEEDS = "initial_seed manual_seed seed"
_TYPES_AND_SHAPES = "broadcast_shapes can_cast is_tensor promote_types"
# An overrider calls these to get from its own data to tensors, and back.
_CONVERSIONS = "as_tensor asarray from_dlpack from_numpy tensor to_dlpack"

IGNORED = {
    "tenon": f"{_SETTINGS} {_SEEDS} {_TYPES_AND_SHAPES} {_CONVERSIONS} compile load save vmap",
    # They make the object or identify it, or always refuse.
    "tenon.Tensor": "__delitem__ __hash__ __new__ __tenon_function__ as_subclass",
    # They take no tensor.
    "tenon.accelerator": """
        current_accelerator current_device_index current_stream default_stream device_count
        device_index empty_cache get_memory_info is_available max_memory_allocated
        max_memory_reserved memory_allocated memory_reserved memory_stats reset_peak_memory_stats
        set_device_index set_stream synchronization_count synchronize
    """,
    "tenon.cuda": """
        current_device device_count empty_cache get_device_name is_available manual_seed
        manual_seed_all set_device synchronize
    """,
    "tenon.nn.init": "calculate_gain",
    "tenon.profiler": "add_global_callback add_thread_callback",
    "tenon.signal.windows": """
        bartlett blackman cosine exponential gaussian general_cosine general_hamming hamming hann
        kaiser nuttall
    """,
    # They take a function, whose own calls are intercepted.
    "tenon.autograd": "gradcheck gradgradcheck",
    "tenon.autograd.function": "once_differentiable",
    "tenon.compiler": "compile disable explain is_compiling reset",
    "tenon.export": "export load save",
    "tenon.onnx": "export",
    "tenon.func": """
        functional_call grad grad_and_value hessian jacfwd jacrev jvp stack_module_state vjp vmap
    """,
    "tenon.nn.utils": "call_for_per_sample_grads register_per_sample_rule",
    "tenon.utils.checkpoint": "checkpoint checkpoint_sequential",
    # They take files and data sets.
    "tenon.io": "load_checkpoint load_file save_checkpoint save_file",
    "tenon.nn.modules.utils": "consume_prefix_in_state_dict_if_present",
    "tenon.utils.data": "default_collate default_convert get_worker_info random_split",
    # They talk to other ranks and threads, where an overrider's own data cannot follow.
    "tenon.distributed": """
        all_gather all_gather_into_tensor all_reduce all_to_all all_to_all_single barrier broadcast
        destroy_process_group get_global_rank get_group_rank get_node_local_rank
        get_process_group_ranks get_rank get_world_size init_process_group irecv is_available
        is_initialized isend new_group recv reduce_scatter reduce_scatter_tensor send
        all_gather_object batch_isend_irecv broadcast_object_list gather gather_object get_backend
        reduce scatter
    """,
    "tenon.distributed.autograd": "backward context get_gradients",
    "tenon.distributed.rpc": """
        get_debug_info get_worker_info init_rpc register remote rpc_async rpc_sync shutdown
    """,
    "tenon.futures": "collect_all wait_all",
    # They are the protocol itself.
    "tenon.overrides": """
        get_ignored_functions get_overridable_functions get_testing_overrides handle_tenon_function
        has_tenon_function is_tensor_like is_tensor_method_or_property resolve_name
        wrap_tenon_function
    """,
}
