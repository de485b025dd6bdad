//! The APIs that Kubernetes has stopped serving, or has announced that it will.

pub struct Removal {
    /// The first minor that does not serve it.
    pub minor: u32,
    pub api: &'static str,
    pub kinds: &'static [&'static str],
    pub replacement: Option<&'static str>,
}

const fn gone(minor: u32, api: &'static str, kinds: &'static [&'static str], replacement: &'static str) -> Removal {
    Removal { minor, api, kinds, replacement: if replacement.is_empty() { None } else { Some(replacement) } }
}

const FLOW_CONTROL: &[&str] = &["FlowSchema", "PriorityLevelConfiguration"];
const DEVICES: &[&str] = &["DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice"];
const REVIEWS: &[&str] =
    &["SubjectAccessReview", "LocalSubjectAccessReview", "SelfSubjectAccessReview", "SelfSubjectRulesReview"];

const ROLES: &[&str] = &["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"];
const VALIDATING: &[&str] = &["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"];
const FIRST_DEVICES: &[&str] = &[
    "PodScheduling",
    "PodSchedulingContext",
    "ResourceClaim",
    "ResourceClaimParameters",
    "ResourceClaimTemplate",
    "ResourceClass",
    "ResourceClassParameters",
    "ResourceSlice",
];

/// From Kubernetes' deprecation guide. Alpha versions, and all after 1.32, are from its API types and their lifecycle markers.
#[rustfmt::skip]
pub const REMOVALS: &[Removal] = &[
    gone(16, "extensions/v1beta1", &["Deployment", "DaemonSet", "ReplicaSet"], "apps/v1"),
    gone(16, "extensions/v1beta1", &["NetworkPolicy"], "networking.k8s.io/v1"),
    gone(16, "extensions/v1beta1", &["PodSecurityPolicy"], ""),
    gone(16, "apps/v1beta1", &["Deployment", "StatefulSet", "ReplicaSet"], "apps/v1"),
    gone(16, "apps/v1beta2", &["Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"], "apps/v1"),
    gone(22, "admissionregistration.k8s.io/v1beta1", &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"], "admissionregistration.k8s.io/v1"),
    gone(22, "apiextensions.k8s.io/v1beta1", &["CustomResourceDefinition"], "apiextensions.k8s.io/v1"),
    gone(22, "apiregistration.k8s.io/v1beta1", &["APIService"], "apiregistration.k8s.io/v1"),
    gone(22, "authentication.k8s.io/v1beta1", &["TokenReview"], "authentication.k8s.io/v1"),
    gone(22, "authorization.k8s.io/v1beta1", REVIEWS, "authorization.k8s.io/v1"),
    gone(22, "certificates.k8s.io/v1beta1", &["CertificateSigningRequest"], "certificates.k8s.io/v1"),
    gone(22, "coordination.k8s.io/v1beta1", &["Lease"], "coordination.k8s.io/v1"),
    gone(22, "extensions/v1beta1", &["Ingress"], "networking.k8s.io/v1"),
    gone(22, "networking.k8s.io/v1beta1", &["Ingress", "IngressClass"], "networking.k8s.io/v1"),
    gone(22, "rbac.authorization.k8s.io/v1beta1", ROLES, "rbac.authorization.k8s.io/v1"),
    gone(22, "scheduling.k8s.io/v1beta1", &["PriorityClass"], "scheduling.k8s.io/v1"),
    gone(22, "storage.k8s.io/v1beta1", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"], "storage.k8s.io/v1"),
    gone(25, "autoscaling/v2beta1", &["HorizontalPodAutoscaler"], "autoscaling/v2"),
    gone(25, "batch/v1beta1", &["CronJob"], "batch/v1"),
    gone(25, "discovery.k8s.io/v1beta1", &["EndpointSlice"], "discovery.k8s.io/v1"),
    gone(25, "events.k8s.io/v1beta1", &["Event"], "events.k8s.io/v1"),
    gone(25, "node.k8s.io/v1beta1", &["RuntimeClass"], "node.k8s.io/v1"),
    gone(25, "policy/v1beta1", &["PodDisruptionBudget"], "policy/v1"),
    gone(25, "policy/v1beta1", &["PodSecurityPolicy"], ""),
    gone(26, "autoscaling/v2beta2", &["HorizontalPodAutoscaler"], "autoscaling/v2"),
    gone(26, "flowcontrol.apiserver.k8s.io/v1beta1", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1"),
    gone(27, "storage.k8s.io/v1beta1", &["CSIStorageCapacity"], "storage.k8s.io/v1"),
    gone(29, "flowcontrol.apiserver.k8s.io/v1beta2", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1"),
    gone(32, "flowcontrol.apiserver.k8s.io/v1beta3", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1"),
    gone(33, "authentication.k8s.io/v1beta1", &["SelfSubjectReview"], "authentication.k8s.io/v1"),
    gone(34, "admissionregistration.k8s.io/v1beta1", VALIDATING, "admissionregistration.k8s.io/v1"),
    gone(37, "networking.k8s.io/v1beta1", &["IPAddress", "ServiceCIDR"], "networking.k8s.io/v1"),
    gone(37, "storage.k8s.io/v1beta1", &["VolumeAttributesClass"], "storage.k8s.io/v1"),
    gone(38, "resource.k8s.io/v1beta1", DEVICES, "resource.k8s.io/v1"),
    gone(39, "resource.k8s.io/v1beta2", DEVICES, "resource.k8s.io/v1"),
    gone(39, "coordination.k8s.io/v1beta1", &["LeaseCandidate"], ""),

    gone(14, "admissionregistration.k8s.io/v1alpha1", &["InitializerConfiguration"], ""),
    gone(19, "auditregistration.k8s.io/v1alpha1", &["AuditSink"], ""),
    gone(20, "settings.k8s.io/v1alpha1", &["PodPreset"], ""),
    gone(21, "batch/v2alpha1", &["CronJob"], "batch/v1"),
    gone(21, "discovery.k8s.io/v1alpha1", &["EndpointSlice"], "discovery.k8s.io/v1"),
    gone(21, "flowcontrol.apiserver.k8s.io/v1alpha1", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1"),
    gone(23, "rbac.authorization.k8s.io/v1alpha1", ROLES, "rbac.authorization.k8s.io/v1"),
    gone(23, "scheduling.k8s.io/v1alpha1", &["PriorityClass"], "scheduling.k8s.io/v1"),
    gone(24, "node.k8s.io/v1alpha1", &["RuntimeClass"], "node.k8s.io/v1"),
    gone(24, "storage.k8s.io/v1alpha1", &["CSIStorageCapacity", "VolumeAttachment"], "storage.k8s.io/v1"),
    gone(27, "resource.k8s.io/v1alpha1", FIRST_DEVICES, "resource.k8s.io/v1"),
    gone(29, "networking.k8s.io/v1alpha1", &["ClusterCIDR"], ""),
    gone(31, "resource.k8s.io/v1alpha2", FIRST_DEVICES, "resource.k8s.io/v1"),
    gone(32, "admissionregistration.k8s.io/v1alpha1", VALIDATING, "admissionregistration.k8s.io/v1"),
    gone(32, "authentication.k8s.io/v1alpha1", &["SelfSubjectReview"], "authentication.k8s.io/v1"),
    gone(32, "coordination.k8s.io/v1alpha1", &["LeaseCandidate"], "coordination.k8s.io/v1beta1"),
    gone(32, "resource.k8s.io/v1alpha3", &["PodSchedulingContext"], ""),
    gone(33, "networking.k8s.io/v1alpha1", &["IPAddress", "ServiceCIDR"], "networking.k8s.io/v1"),
    gone(34, "resource.k8s.io/v1alpha3", DEVICES, "resource.k8s.io/v1"),
    gone(35, "certificates.k8s.io/v1alpha1", &["PodCertificateRequest"], "certificates.k8s.io/v1beta1"),
    gone(35, "storage.k8s.io/v1alpha1", &["VolumeAttributesClass"], "storage.k8s.io/v1"),
    gone(35, "storagemigration.k8s.io/v1alpha1", &["StorageVersionMigration"], "storagemigration.k8s.io/v1beta1"),
    gone(36, "scheduling.k8s.io/v1alpha1", &["Workload"], "scheduling.k8s.io/v1alpha2"),
    gone(37, "certificates.k8s.io/v1alpha1", &["ClusterTrustBundle"], "certificates.k8s.io/v1beta1"),
    gone(37, "scheduling.k8s.io/v1alpha2", &["PodGroup", "Workload"], "scheduling.k8s.io/v1alpha3"),
    gone(38, "admissionregistration.k8s.io/v1alpha1", &["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"], "admissionregistration.k8s.io/v1"),
    gone(38, "coordination.k8s.io/v1alpha2", &["LeaseCandidate"], "coordination.k8s.io/v1beta1"),
];

/// `name` is a kind, or its resource.
pub fn find(api: &str, name: &str) -> Option<&'static Removal> {
    let holds = |removal: &&Removal| removal.kinds.iter().any(|kind| *kind == name || resource(kind) == name);
    REMOVALS.iter().filter(|removal| removal.api == api).find(holds)
}

pub fn resource(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_api_may_lose_its_kinds_in_different_releases() {
        let minor = |api, name| find(api, name).map(|removal| removal.minor);
        assert_eq!(minor("extensions/v1beta1", "NetworkPolicy"), Some(16));
        assert_eq!(minor("extensions/v1beta1", "ingresses"), Some(22));
        assert_eq!(minor("storage.k8s.io/v1beta1", "csistoragecapacities"), Some(27));
        assert_eq!(minor("apps/v1", "Deployment"), None);
    }
}
