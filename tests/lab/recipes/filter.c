// Pins a tc program at argv[1] that passes packets through a tail call, and the call's map at argv[2]. As with Cilium's
// programs, unpinning the map empties it, and whatever is still attached then drops every packet.
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ADDRESS(pointer) ((unsigned long)(pointer))
#define SET(reg, value) {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = reg, .imm = value}
#define RETURN(verdict) SET(BPF_REG_0, verdict), {.code = BPF_JMP | BPF_EXIT}
// The kernel refuses attributes whose unused bytes are not zero.
#define BPF(command, assignments)                                                                                      \
  ({                                                                                                                   \
    union bpf_attr a;                                                                                                  \
    memset(&a, 0, sizeof a);                                                                                           \
    assignments;                                                                                                       \
    int result = syscall(SYS_bpf, command, &a, sizeof a);                                                              \
    if (result < 0) perror(#command), exit(1);                                                                         \
    result;                                                                                                            \
  })

static int load(const char *name, struct bpf_insn *code, size_t size) {
  return BPF(BPF_PROG_LOAD, (a.prog_type = BPF_PROG_TYPE_SCHED_CLS, a.insns = ADDRESS(code), a.insn_cnt = size / sizeof *code,
                             a.license = ADDRESS("Apache-2.0"), strcpy(a.prog_name, name)));
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  int map = BPF(BPF_MAP_CREATE, (a.map_type = BPF_MAP_TYPE_PROG_ARRAY, a.key_size = a.value_size = 4, a.max_entries = 1));
  struct bpf_insn pass[] = {RETURN(TC_ACT_OK)};
  struct bpf_insn call[] = {
      {.code = BPF_LD | BPF_DW | BPF_IMM, .dst_reg = BPF_REG_2, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map},
      {0},
      SET(BPF_REG_3, 0),
      {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call},
      RETURN(TC_ACT_SHOT),
  };
  int first = 0, callee = load("tail_pass", pass, sizeof pass), caller = load("cil_to_netdev", call, sizeof call);
  BPF(BPF_MAP_UPDATE_ELEM, (a.map_fd = map, a.key = ADDRESS(&first), a.value = ADDRESS(&callee)));
  BPF(BPF_OBJ_PIN, (a.pathname = ADDRESS(argv[1]), a.bpf_fd = caller));
  BPF(BPF_OBJ_PIN, (a.pathname = ADDRESS(argv[2]), a.bpf_fd = map));
}
