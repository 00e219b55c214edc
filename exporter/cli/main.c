#include <string.h>

#include "exporter/agent/agent.h"
#include "exporter/balancer/loop.h"
#include "exporter/base/log.h"
#include "exporter/cli/commands.h"
#include "exporter/config/load.h"
#include "exporter/exec/exec.h"
#include "exporter/exec/link.h"
#include "exporter/web/server.h"

static const struct command {
    const char *name, *operands, *summary;
    command_main *run;
} commands[] = {
    [COMMAND_AGENT] = {"agent", "", "Watch this node's pods; export metrics and each run's spans",
                       command_agent},
    [COMMAND_EXEC] = {"exec", " -- COMMAND...", "Run a command, then report what it waited for",
                      command_exec},
    [COMMAND_CHECK] = {"check", "", "Say which signals work on this host", command_check},
    [COMMAND_RUNS] = {"runs", "", "List the recorded runs, newest first", command_runs},
    [COMMAND_REPORT] = {"report", " [RUN]", "Show what a run, or the newest, waited for",
                        command_report},
    [COMMAND_SEND] = {"send", " RUN", "Send a stored run's spans over OTLP", command_send},
    [COMMAND_PUBLISH] = {"publish", " RUN", "Attach a run's diagnosis to it in Polyaxon",
                         command_publish},
    [COMMAND_SERVE] = {"serve", "", "Serve the runs and their reports as web pages", command_serve},
    [COMMAND_BALANCE] = {"balance", "", "Make batch work yield the CPU to a service that waits",
                         command_balance},
};

static void print_usage(FILE *out)
{
    fputs("runprobe tells you why a run was slow, from the kernel's evidence.\n\n"
          "Usage: runprobe COMMAND [FLAGS]\n\n",
          out);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].summary);
    fputs("\nTry:  runprobe exec -- python train.py\n"
          "`runprobe COMMAND --help` lists a command's flags; --version prints the version.\n",
          out);
}

static int run_command(enum command_id id, int argc, char **argv)
{
    const struct command *command = &commands[id];
    struct settings settings;
    struct error error;
    /* Only its command line may keep a job from running. The recorder reads the rest. */
    int result = (id == COMMAND_EXEC ? settings_load_flags : settings_load)(id, argc, argv,
                                                                            &settings, &error);
    int status = EXIT_DONE;

    if (result < 0) {
        log_error("%s", error.text);
        status = result == -EINVAL ? EXIT_USAGE : EXIT_FAILED;
    } else if (result > 0) {
        printf("%s.\n\nUsage: runprobe %s [FLAGS]%s\n\n", command->summary, command->name,
               command->operands);
        settings_print_flags(id, stdout);
    } else {
        if (settings.verbose)
            log_set_level(LOG_LEVEL_DEBUG);
        status = command->run(&settings);
    }
    settings_done(&settings);
    return status;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return run_command(i, argc - 1, argv + 1);
    if (argc == 3 && strcmp(argv[1], RECORDER_COMMAND) == 0)
        return command_exec_recorder(argv[2]);
    if (strcmp(argv[1], "--version") == 0) {
        puts("runprobe " RUNPROBE_VERSION);
    } else if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
    } else {
        log_error("unknown command '%s'; `runprobe --help` lists the commands", argv[1]);
        return EXIT_USAGE;
    }
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_error("cannot write the output: %s", strerror(errno));
        return status ?: EXIT_FAILED;
    }
    return status;
}
