installation: {enabled: true, registry: quay.io/}
tigeraOperator: {registry: quay.io, image: tigera/operator, version: v1.40.0}
