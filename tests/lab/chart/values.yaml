image: registry.lab.test/lab/network:1
