version: 0.1
log:
  level: error
storage:
  filesystem:
    rootdirectory: /registry
  maintenance:
    readonly:
      enabled: true
    uploadpurging:
      enabled: false
http:
  addr: :5000
