// What one leaf tells another in a data packet, for CONGA and ConWeave. The layouts are closlab's own.
//
// A host's MAC address is 02:00 and its IP address. So the source's leaf can write a tag over the MAC addresses, and
// the far leaf can put them back. A tag thus takes no time on a link. Its first byte says which kind it is, and has the
// group bit set, which no real source address has.

const bit<8> CONGA_TAG = 0x07;
const bit<8> CONWEAVE_TAG = 0x0b;
const bit<16> HOST_MAC_PREFIX = 0x0200;

typedef bit<16> leaf_t;         // a leaf's number; the controller gives other switches one that no leaf has
typedef bit<6>  link_number_t;  // the place of a link's bit

leaf_t leaf_of(in bit<32> address) {
    return (leaf_t) address[22:8];
}

link_number_t number_of(in links_t link) {
    return (link_number_t) count_of(link - 1);
}

// A path is named by the leaf at its other end, and by the link on which it leaves the source's leaf.
bit<32> path_of(in leaf_t other_leaf, in link_number_t link_number) {
    return (bit<32>) ((other_leaf & (TAGGING_LEAVES - 1)) ++ link_number);
}

bool has_tag(in ethernet_t ethernet, in bit<8> kind) {
    return ethernet.src[47:40] == kind;
}

// Whether a packet goes from a host of this leaf to another leaf, with addresses that the far leaf could put back.
bool may_tag(in ethernet_t ethernet, in ipv4_t ipv4, in leaf_t this_leaf) {
    return leaf_of(ipv4.src) == this_leaf && leaf_of(ipv4.dst) != this_leaf
        && ethernet.src == HOST_MAC_PREFIX ++ ipv4.src && ethernet.dst == HOST_MAC_PREFIX ++ ipv4.dst;
}

control RemoveTag(inout headers_t hdr) {
    apply {
        hdr.ethernet.src = HOST_MAC_PREFIX ++ hdr.ipv4.src;
        hdr.ethernet.dst = HOST_MAC_PREFIX ++ hdr.ipv4.dst;
    }
}

// The link that `ecmp` would choose for a hash.
links_t hashed_link(in group_t group, in bit<32> flow_hash) {
    return link_of(group, (member_t) (((flow_hash >> 16) * (bit<32>) group.size) >> 16));
}

// One link of a set, which must not be empty, drawn at random.
control RandomLink(in links_t links, out links_t link) {
    apply {
        group_t group = {(bit<9>) count_of(links), 0, links, 0};
        member_t member;
        random(member, 0, (member_t) group.size - 1);
        link = link_of(group, member);
    }
}
