manager: {replicas: 2}
