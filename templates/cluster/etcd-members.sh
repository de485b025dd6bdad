#!/bin/sh
# remove_member ID. etcd refuses for some seconds after a member has connected, and for good if it would cost the quorum.
remove_member() {
  for _ in $(seq 30); do
    members=$(ask_etcd /v3/cluster/member/list '{}') || continue
    case $members in *"\"ID\":"*"\"$1\""*) ;; *) return 0 ;; esac
    ! ask_etcd /v3/cluster/member/remove "{\"ID\": \"$1\"}" || return 0
    sleep 1
  done
  return 1
}

# hand_over_to ID spares the cluster an election. Only the leader takes the request.
hand_over_to() { ask_etcd /v3/maintenance/transfer-leadership "{\"targetID\": \"$1\"}" >/dev/null 2>&1 || true; }

# votes PEER-URL. A new member is a learner until kubeadm promotes it.
votes() { ask_etcd /v3/cluster/member/list '{}' | tr '}' '\n' | grep -F "\"$1\"" | grep -qv isLearner; }
