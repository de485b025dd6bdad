  flannel:
    install: true
    {chart}
