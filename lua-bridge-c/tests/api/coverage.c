// Each function of the header has had its balance checked, after a success and after a failure.

#include "check.h"

#include <stdio.h>

#define MAX_FUNCTIONS 256
#define MAX_NAME 64

typedef struct {
    char name[MAX_NAME];
    bool succeeded, failed;
} Seen;

static Seen seen[MAX_FUNCTIONS];

// The record of the function that `call` starts with.
static Seen *record_of(const char *call) {
    size_t len = strcspn(call, "(");
    for (Seen *it = seen; it < seen + MAX_FUNCTIONS && len < MAX_NAME; it++) {
        if (!it->name[0]) memcpy(it->name, call, len);
        if (!strncmp(it->name, call, len) && !it->name[len]) return it;
    }
    abort();
}

void note_call(const char *call, lb_status status) {
    Seen *record = record_of(call);
    *(status == LB_OK ? &record->succeeded : &record->failed) = true;
}

// The name in a line that declares an exported function, or NULL.
static const char *declared_in(const char *line) {
    if (!strchr("abcdefghijklmnopqrstuvwxyz", line[0])) return NULL;
    if (!strncmp(line, "static ", 7) || !strncmp(line, "typedef ", 8)) return NULL;
    const char *name = strchr(line, '(');
    while (name && name > line && name[-1] != ' ' && name[-1] != '*') name--;
    return name;
}

void check_coverage(const char *header) {
    FILE *file = fopen(header, "r");
    if (!CHECK(file)) return;
    size_t functions = 0;
    for (char line[512]; fgets(line, sizeof line, file);) {
        const char *name = declared_in(line);
        if (!name) continue;
        functions++;
        // These have no status.
        const Seen *it = record_of(name);
        if (!strcmp(it->name, "lb_last_error") || !strcmp(it->name, "lb_version")) continue;
        // The second needs another build, which tests/module/check has.
        bool can_succeed = strncmp(it->name, "lb_fail", 7) && strcmp(it->name, "lb_open_in");
        if (!CHECK(it->failed && (it->succeeded || !can_succeed)))
            fprintf(stderr, "    no test sees %s %s\n", it->name, it->failed ? "succeed" : "fail");
    }
    CHECK(functions > 0);
    fclose(file);
}
