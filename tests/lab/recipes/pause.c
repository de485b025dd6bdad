#include <signal.h>
#include <unistd.h>

static void stop(int signal) { _exit(0); }

int main(int argc, char **argv) {
  if (argc > 1) return 0; /* kubeadm's upgrade health check runs `pause -v` */
  signal(SIGINT, stop);
  signal(SIGTERM, stop);
  signal(SIGCHLD, SIG_IGN);
  for (;;) pause();
}
