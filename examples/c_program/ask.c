/* A client of examples/kv: ask ADDRESS:PORT REQUEST */

#include <stdio.h>
#include <string.h>

#include "portcap/consumer/c/messenger.h"

static enum portcap_status ask(struct portcap_session* session, const char* request) {
  const void* answer = NULL;
  size_t size = 0;
  enum portcap_status status = portcap_session_send(session, request, strlen(request), -1);
  if (status == PORTCAP_OK) status = portcap_session_receive(session, -1, &answer, &size);
  if (answer != NULL) printf("%.*s\n", (int)size, (const char*)answer);
  return status == PORTCAP_OK ? portcap_session_close(session, -1) : status;
}

int main(int argc, char** argv) {
  struct portcap_messenger* messenger = NULL;
  struct portcap_session* session = NULL;
  if (argc != 3) {
    fputs("usage: ask ADDRESS:PORT REQUEST\n", stderr);
    return 2;
  }
  enum portcap_status status = portcap_messenger_create(NULL, NULL, 0, &messenger);
  if (status == PORTCAP_OK) status = portcap_messenger_connect(messenger, argv[1], 10000, &session);
  if (status == PORTCAP_OK) status = ask(session, argv[2]);
  if (status != PORTCAP_OK) fprintf(stderr, "%s\n%s\n", portcap_cause(), portcap_remedy());
  portcap_session_release(session);
  portcap_messenger_destroy(messenger);
  return status == PORTCAP_OK ? 0 : 1;
}
