  lab-network:
    install: true
    cni: true
    chart: {folder}/chart
    namespace: kube-system
    values:
      image: registry.lab.test/lab/network:1
