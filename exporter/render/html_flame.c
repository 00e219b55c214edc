/* The wall account as a flame graph, callers above what they call. flame.js zooms and searches. */
#include "exporter/render/html_page.h"
#include "exporter/report/profile.h"

enum { ROW_HEIGHT = 20 };

/* Samples that share their frames down to one box. */
struct box {
    const struct profile_sample *first, *end;
    uint64_t ns, by[WALL_CLASSES];
};

static void add_to(struct box *box)
{
    box->ns += box->end->ns;
    box->by[box->end->class] += box->end->ns;
    box->end++;
}

static enum wall_class largest_class(const uint64_t by[WALL_CLASSES])
{
    int largest = 0;

    for (int i = 1; i < WALL_CLASSES; i++)
        largest = by[i] > by[largest] ? i : largest;
    return largest;
}

static void write_title(const struct profile *profile, struct box box, const char *name, FILE *out)
{
    const char *separator = ": ";

    html(out, "<title>%s\n%s, %.1f%%", name, SECONDS(seconds_of(box.ns)),
         100 * (double)box.ns / (double)profile->ns);
    for (enum wall_class class; box.by[class = largest_class(box.by)]; box.by[class] = 0) {
        html(out, "%s%s %s", separator, wall_class_names[class],
             box.by[class] < box.ns ? SECONDS(seconds_of(box.by[class])) : "only");
        separator = ", ";
    }
    html(out, "</title>");
}

static void write_box(const struct profile *profile, const struct box *box,
                      const struct profile_frame *frame, size_t row, uint64_t left_ns, FILE *out)
{
    const struct profile_text name = profile_frame_text(frame);

    html(out, "<svg class=\"frame w-%s %s\" x=\"%.4f%%\" width=\"%.4f%%\" y=\"%zu\" height=\"%d\">",
         wall_class_names[largest_class(box->by)],
         frame->is_own    ? "own"
         : frame->file[0] ? "library"
                          : "mark",
         100 * (double)left_ns / (double)profile->ns, 100 * (double)box->ns / (double)profile->ns,
         row * ROW_HEIGHT, ROW_HEIGHT);
    write_title(profile, *box, name.text, out);
    html(out, "<rect width=\"100%%\" height=\"100%%\"/><text x=\"5\" y=\"14\">%s</text></svg>\n",
         name.text);
}

static void write_callees(const struct profile *profile, const struct box *caller, size_t depth,
                          uint64_t left_ns, FILE *out)
{
    /* The samples that end in the caller come last. */
    for (const struct profile_sample *at = caller->first; at < caller->end && depth < at->depth;) {
        struct box box = {.first = at, .end = at};

        while (box.end < caller->end && depth < box.end->depth &&
               profile_frame_compare(&at->frames[depth], &box.end->frames[depth]) == 0)
            add_to(&box);
        write_box(profile, &box, &at->frames[depth], depth + 1, left_ns, out);
        write_callees(profile, &box, depth + 1, left_ns, out);
        left_ns += box.ns;
        at = box.end;
    }
}

static void write_legend(const struct box *all, FILE *out)
{
    html(out, "<ul class=\"legend\">");
    for (int i = 0; i < WALL_CLASSES; i++)
        if (all->by[i])
            html(out, "<li><svg class=\"w-%s\"><rect width=\"14\" height=\"12\"/></svg>%s</li>",
                 wall_class_names[i], wall_class_names[i]);
    html(out, "</ul>");
}

void html_flame(const json_t *report, FILE *out)
{
    AUTO_PROFILE profile = {0};
    size_t depth = 0;

    if (profile_make(report, &profile) < 0)
        return;
    struct box all = {.first = profile.samples, .end = profile.samples};
    for (; all.end < profile.samples + profile.count; add_to(&all))
        depth = all.end->depth > depth ? all.end->depth : depth;
    html(out,
         "<section id=\"flame\"><h2>Flame graph</h2><p class=\"note\">Width is the loop's wall "
         "time. A stack goes on into the thread that it waited for. Your own code is bold, and "
         "a box has the colour of its largest class.</p>"
         "<form hidden><input type=\"search\" aria-label=\"Search the frames\" "
         "placeholder=\"Function, file or peer\"><button type=\"reset\">Reset</button>"
         "<output></output></form>"
         "<svg class=\"graph\" height=\"%zu\" data-seconds=\"%.6f\">\n",
         (depth + 1) * ROW_HEIGHT, seconds_of(profile.ns));
    write_box(&profile, &all, &(struct profile_frame){.function = "all"}, 0, 0, out);
    write_callees(&profile, &all, 0, 0, out);
    html(out, "</svg><p class=\"pointed\" hidden></p>");
    write_legend(&all, out);
    html_script(out);
    html(out, "</section>\n");
}
