#include "exporter/render/html_page.h"

#include <errno.h>
#include <math.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdarg.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"

enum { MAX_TEXT_BYTES = 4096 };

__asm__(".pushsection .rodata\n"
        "html_style: .incbin \"exporter/render/html.css\"\n"
        ".byte 0\n"
        "html_flame_script: .incbin \"exporter/render/flame.js\"\n"
        ".byte 0\n"
        ".popsection");
extern const char html_style[] __attribute__((visibility("hidden")));
extern const char html_flame_script[] __attribute__((visibility("hidden")));

const struct cause_style html_causes[HTML_CAUSES] = {
    {"cpu_throttled", "CPU limit"},
    {"cpu_neighbor", "CPU neighbour"},
    {"cpu_oversubscribed", "Too many threads"},
    {"disk_slow", "Disk"},
    {"remote_fs_slow", "Remote file system"},
    {"memory_pressure", "Memory"},
    {"blocked", "Kernel lock or driver"},
    {"dns_timeouts", "DNS timeouts"},
    {"dns_slow", "Slow DNS"},
    {"dns_search_path", "DNS search path"},
    {"tcp_loss", "Packet loss"},
    {"yielded", "Yielded to a service"},
    {"input_bound", "Input"},
    {"worker_churn", "Workers restarting"},
    {"remote_wait", "Network peer"},
    {"sleeping", "Sleep"},
    {"outside_wait", "Process outside"},
    {"deadlock", "Hang"},
    {"kernel_cpu", "Kernel"},
    {"gil_contention", "Interpreter lock"},
    {"python_gc", "Garbage collection"},
    {"slow_start", "Start-up"},
    {"recompiling", "Compiling"},
    {"eval_heavy", "Evaluation"},
    {"checkpoint_heavy", "Checkpoints"},
};

const struct cause_style *html_cause(const char *key)
{
    for (int i = 0; i < HTML_CAUSES; i++)
        if (strcmp(html_causes[i].key, key) == 0)
            return &html_causes[i];
    return NULL;
}

/* Safe between tags and in a quoted attribute. */
static void write_escaped(FILE *out, const char *text)
{
    char clean[MAX_TEXT_BYTES];

    TEXT_COPY(clean, text);
    for (const char *at = clean; *at; at++) {
        if (strchr("<>&\"'", *at))
            fprintf(out, "&#%d;", *at);
        else
            fputc(*at, out);
    }
}

/* Returns the end of the conversion that starts at `percent`. */
static const char *write_conversion(FILE *out, const char *percent, va_list *args)
{
    const char *last = percent + 1 + strspn(percent + 1, ".0123456789z");
    char format[16];

    snprintf(format, sizeof(format), "%.*s", (int)(last - percent + 1), percent);
    if (*last == 's')
        write_escaped(out, va_arg(*args, const char *));
    else if (*last == 'd')
        fprintf(out, format, va_arg(*args, int)); /* NOLINT(bugprone-branch-clone): types differ */
    else if (*last == 'u')
        fprintf(out, format, va_arg(*args, size_t));
    else if (*last == 'f' || *last == 'g')
        fprintf(out, format, va_arg(*args, double));
    else
        fputc('%', out);
    return last + 1;
}

void html(FILE *out, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    while (*format) {
        size_t plain = strcspn(format, "%");
        fwrite(format, 1, plain, out);
        format = format[plain] ? write_conversion(out, format + plain, &args) : format + plain;
    }
    va_end(args);
}

static struct html_hash hash_of(const char *text)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    struct html_hash hash = {"sha256-"};

    SHA256((const unsigned char *)text, strlen(text), digest);
    EVP_EncodeBlock((unsigned char *)hash.text + strlen(hash.text), digest, sizeof(digest));
    return hash;
}

struct html_hash html_script_hash(void)
{
    return hash_of(html_flame_script);
}

/* The policy admits one style sheet and one script, by their hashes, and nothing else. */
void html_begin(FILE *out, const char *title)
{
    html(out,
         "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
         "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
         "style-src '%s'; script-src '%s'; require-trusted-types-for 'script'; base-uri 'none'; "
         "form-action 'self'\">\n"
         "<meta name=\"referrer\" content=\"no-referrer\">\n"
         "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
         "<title>%s · runprobe</title>\n<style>",
         hash_of(html_style).text, html_script_hash().text, title);
    fputs(html_style, out);
    html(out, "</style></head>\n<body><main>\n");
}

void html_script(FILE *out)
{
    fprintf(out, "<script>%s</script>", html_flame_script);
}

int html_end(FILE *out)
{
    html(out, "<footer>runprobe %s · Times are in UTC.</footer></main></body></html>\n",
         RUNPROBE_VERSION);
    return fflush(out) != 0 || ferror(out) ? -EIO : 0;
}

static struct formatted with_commas(double value)
{
    char digits[24];
    int count = snprintf(digits, sizeof(digits), "%.0f", value);
    struct formatted out = {0};

    for (int i = 0, used = 0; i < count; i++) {
        if (i && (count - i) % 3 == 0)
            out.text[used++] = ',';
        out.text[used++] = digits[i];
    }
    return out;
}

struct formatted html_amount(double value, enum show_as unit)
{
    struct formatted out;

    value = fmin(fmax(value, 0), 1e19);
    if (unit == SHOW_SECONDS)
        return format_duration(ns_of(fmin(value, 1e10)));
    if (unit == SHOW_BYTES)
        return format_bytes((uint64_t)value);
    if (unit == SHOW_CORES && value == 0)
        return (struct formatted){"no limit"};
    if (value >= 100)
        return with_commas(value);
    if (unit == SHOW_SHARE)
        snprintf(out.text, sizeof(out.text), "%.0f%%", 100 * value);
    else
        snprintf(out.text, sizeof(out.text), "%.3g", value);
    return out;
}

struct formatted html_clock(double unix_s, double span_s)
{
    struct formatted clock = format_timestamp(ns_of(unix_s)), out;

    if (span_s > 20 * 3600)
        snprintf(out.text, sizeof(out.text), "%.5s %.5s", clock.text + 5, clock.text + 11);
    else
        snprintf(out.text, sizeof(out.text), "%.*s", span_s < 5 ? 10 : 8, clock.text + 11);
    return out;
}
