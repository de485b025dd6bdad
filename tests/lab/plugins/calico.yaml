  calico:
    install: true
    {chart}
    values:
      # VXLAN is the one tunnel that the lab counts on, and it needs no BIRD.
      installation:
        flexVolumePath: None
        calicoNetwork:
          bgp: Disabled
          ipPools: [{cidr: 10.128.0.0/14, encapsulation: VXLAN}]
      apiServer: {enabled: false}
      goldmane: {enabled: false}
      whisker: {enabled: false}
