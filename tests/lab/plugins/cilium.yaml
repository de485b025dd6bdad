  # This chooses nothing: Cilium is the default, and where a migration goes.
  cilium:
    {chart}
    values:
      envoy: {enabled: false}
      l7Proxy: false
      # The chart's own, less SYS_MODULE, SYS_RESOURCE and SYSLOG, which a lab's host lacks.
      securityContext:
        capabilities:
          ciliumAgent: [CHOWN, KILL, NET_ADMIN, NET_RAW, IPC_LOCK, SYS_ADMIN, DAC_OVERRIDE, FOWNER, SETGID, SETUID]
          cleanCiliumState: [NET_ADMIN, SYS_ADMIN]
