! The calls of the CUDA driver that the Fortran tests make.
interface
    integer(c_int) function cu_init(flags) bind(c, name='cuInit')
        import
        integer(c_int), value :: flags
    end function
    integer(c_int) function cu_retain(context, device) bind(c, name='cuDevicePrimaryCtxRetain')
        import
        type(c_ptr), intent(out) :: context
        integer(c_int), value :: device
    end function
    integer(c_int) function cu_set_current(context) bind(c, name='cuCtxSetCurrent')
        import
        type(c_ptr), value :: context
    end function
    integer(c_int) function cu_allocate(address, bytes) bind(c, name='cuMemAlloc_v2')
        import
        type(c_ptr), intent(out) :: address
        integer(c_size_t), value :: bytes
    end function
    integer(c_int) function cu_synchronize() bind(c, name='cuCtxSynchronize')
        import
    end function
end interface
