/* Reads the header and question of a DNS message. Compiled for BPF, the agent and the fuzzer. */
#pragma once

#include <linux/types.h>

/* In BPF these are global functions, which the verifier checks once and not at each call. */
#ifdef __bpf__
#define DNS_FUNCTION __attribute__((noinline))
#define DNS_OPAQUE(value) __asm__ volatile("" : "+r"(value))
#else
#define DNS_FUNCTION static inline
#define DNS_OPAQUE(value)
#endif

#define DNS_HEADER_SIZE 12
#define DNS_MAX_NAME_SIZE 255
#define DNS_MAX_LABEL_SIZE 63
#define DNS_HEAD_SIZE 272 /* the header and the longest question */

struct dns_head {
    union {
        __u8 bytes[DNS_HEAD_SIZE];
        __u32 words[DNS_HEAD_SIZE / 4];
    };
    __u32 size;
};

#define DNS_U16(head, at) ((__u16)((head)->bytes[at] << 8 | (head)->bytes[(at) + 1]))
#define DNS_ID(head) DNS_U16(head, 0)
#define DNS_IS_REPLY(head) ((head)->bytes[2] >> 7)
#define DNS_OPCODE(head) ((head)->bytes[2] >> 3 & 0xf)
#define DNS_IS_TRUNCATED(head) ((head)->bytes[2] >> 1 & 1)
#define DNS_RCODE(head) ((head)->bytes[3] & 0xf)
#define DNS_QUESTIONS(head) DNS_U16(head, 4)
#define DNS_ANSWERS(head) DNS_U16(head, 6)

/* The size of the question's name with its root label, or 0 if there is no whole question. */
DNS_FUNCTION __u32 dns_name_size(const struct dns_head *head)
{
    __u64 size = 0;

    if (!head || head->size < DNS_HEADER_SIZE || DNS_QUESTIONS(head) != 1)
        return 0;
    for (int labels = 0; labels <= DNS_MAX_NAME_SIZE / 2; labels++) {
        DNS_OPAQUE(size);
        if (size >= DNS_MAX_NAME_SIZE || DNS_HEADER_SIZE + size + 5 > head->size)
            return 0;
        __u8 label = head->bytes[DNS_HEADER_SIZE + size];
        if (label == 0)
            return size + 1;
        /* Larger values are compression pointers, and a first name has nothing to point to. */
        if (label > DNS_MAX_LABEL_SIZE)
            return 0;
        size += 1 + label;
    }
    return 0;
}

DNS_FUNCTION __u32 dns_question_type(const struct dns_head *head, __u64 name_size)
{
    return head && name_size <= DNS_MAX_NAME_SIZE ? DNS_U16(head, DNS_HEADER_SIZE + name_size) : 0;
}

DNS_FUNCTION __u32 dns_question_class(const struct dns_head *head, __u64 name_size)
{
    return head && name_size <= DNS_MAX_NAME_SIZE ? DNS_U16(head, DNS_HEADER_SIZE + name_size + 2)
                                                  : 0;
}

/*
 * Whether `size` bytes that begin with `head` are exactly what a stub resolver sends: one question
 * of class IN, with recursion asked for, and then nothing or EDNS. Multicast DNS and LLMNR ask for
 * no recursion, and NetBIOS has a type of its own.
 */
DNS_FUNCTION int dns_is_stub_query(const struct dns_head *head, __u64 size)
{
    enum { AUTHENTIC_OR_UNCHECKED = 0x30, CLASS_IN = 1, TYPE_NETBIOS = 32, SMALLEST_OPT = 11 };

    if (!head || head->size < DNS_HEADER_SIZE ||
        (DNS_U16(head, 2) & ~AUTHENTIC_OR_UNCHECKED) != 0x100 || DNS_ANSWERS(head) ||
        DNS_U16(head, 8) || DNS_U16(head, 10) > 1)
        return 0;
    __u64 name_size = dns_name_size(head), end = DNS_HEADER_SIZE + name_size + 4;
    if (!name_size)
        return 0;
    return dns_question_type(head, name_size) != TYPE_NETBIOS &&
           dns_question_class(head, name_size) == CLASS_IN &&
           (DNS_U16(head, 10) ? size >= end + SMALLEST_OPT : size == end);
}

/* A hash of the first `size` bytes of the name that ignores case. */
DNS_FUNCTION __u32 dns_name_hash(const struct dns_head *head, __u64 size)
{
    __u64 hash = size;

    for (__u64 word = 0; head && word <= DNS_MAX_NAME_SIZE / 4 && 4 * word < size; word++) {
        __u64 folded = head->words[DNS_HEADER_SIZE / 4 + word] | 0x20202020;
        if (size - 4 * word < 4) /* little-endian, as are both supported machines */
            folded &= (1ULL << 8 * (size - 4 * word)) - 1;
        hash = (hash ^ folded ^ hash >> 29) * 0x9e3779b97f4a7c15ULL;
    }
    return hash >> 32;
}
