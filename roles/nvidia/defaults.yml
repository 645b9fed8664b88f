nvidia_modules: [nvidia, nvidia_uvm, nvidia_modeset, nvidia_drm]
