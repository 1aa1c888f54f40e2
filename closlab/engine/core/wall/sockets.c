// Attaches packet sockets to ports, records their frames, and counts what the kernel loses.
#include "wall/wall.h"

static int set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value);
}

// Reading a ring takes no system call. A frame that is too long for a slot also goes to the socket's queue.
static int ring_open(Socket *socket) {
    struct tpacket_req shape = {RING_BLOCK_BYTES, RING_BYTES / RING_BLOCK_BYTES, SLOT_BYTES, RING_SLOTS};
    if (set_option(socket->fd, SOL_PACKET, PACKET_VERSION, TPACKET_V2) ||
        set_option(socket->fd, SOL_PACKET, PACKET_RESERVE, TAG_BYTES) ||
        set_option(socket->fd, SOL_PACKET, PACKET_COPY_THRESH, 1) ||
        setsockopt(socket->fd, SOL_PACKET, PACKET_RX_RING, &shape, sizeof shape))
        return errno;
    void *ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, socket->fd, 0);
    if (ring == MAP_FAILED) return errno;
    socket->ring = ring;
    return 0;
}

// A ring's memory is worth it only for a switch's port with no peer, where nothing but the machine sets the pace.
int wall_attach(Engine *e, uint32_t index, int fd) {
    Port *port = &e->ports[index];
    port->socket = zeroed(1, sizeof *port->socket);
    port->socket->fd = fd;
    port->socket->batch = BATCH;
    port->plain = false;
    struct epoll_event event = {EPOLLIN, {.ptr = port}};
    if (set_option(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1) || set_option(fd, SOL_PACKET, PACKET_AUXDATA, 1) ||
        epoll_ctl(e->wall->epoll, EPOLL_CTL_ADD, fd, &event))
        return errno;
    return port->node->is_switch && port->peer == NO_PORT ? ring_open(port->socket) : 0;
}

// Frames that the kernel has taken leave in order, so only those still in the port's queues can be overtaken. The
// kernel raises this size to its smallest, which is room for two full frames.
void wall_keep_frames_queued(Engine *e, uint32_t port) {
    Socket *socket = e->ports[port].socket;
    socket->batch = 1;
    set_option(socket->fd, SOL_SOCKET, SO_SNDBUF, 0);
}

// Appends a port's frames to two pcap files, which the engine owns from now on.
void wall_record(Engine *e, uint32_t port, int received_file, int sent_file) {
    Socket *socket = e->ports[port].socket;
    socket->recorded = true;
    socket->received_file = received_file;
    socket->sent_file = sent_file;
}

// One write a frame, so that the file can be read while it grows. After a failure nothing more is written.
static COLD void record(Engine *e, int file, const Packet *packet, int64_t realtime_ns) {
    uint32_t head[] = {(uint32_t)(realtime_ns / 1000000000), (uint32_t)(realtime_ns % 1000000000 / 1000),
                       packet->length, packet->length};
    struct iovec parts[] = {{head, sizeof head}, {(void *)packet->bytes, packet->length}};
    if (e->status.capture_errno) return;
    ssize_t written = writev(file, parts, 2);
    if (written != (ssize_t)(sizeof head + packet->length)) e->status.capture_errno = written < 0 ? errno : ENOSPC;
}

void wall_count_drops(Engine *e) {
    for (Port *port = e->ports; port < e->ports + e->config.ports; port++) {
        struct tpacket_stats stats;
        socklen_t size = sizeof stats;
        if (port->socket && !getsockopt(port->socket->fd, SOL_PACKET, PACKET_STATISTICS, &stats, &size))
            e->status.kernel_drops += stats.tp_drops;
    }
}

static void lose_in_kernel(Engine *e, Port *from, Packet *packet) {
    from->queues[e->config.class_of_dscp[frame_tos(packet) >> 2]].counters.link_drops++;
    packet_free(e, packet);
}

static void socket_close(Socket *socket) {
    if (socket->ring) munmap(socket->ring, RING_BYTES);
    if (socket->recorded) {
        close(socket->received_file);
        close(socket->sent_file);
    }
    close(socket->fd);
    free(socket);
}

// For a port whose link is down.
void wall_detach(Engine *e, uint32_t index) {
    Port *port = &e->ports[index];
    while (port->socket->awaited.first) lose_in_kernel(e, &e->ports[port->peer], list_pop(&port->socket->awaited));
    while (port->socket->outgoing.first) lose_in_kernel(e, port, list_pop(&port->socket->outgoing));
    socket_close(port->socket);
    port->socket = NULL;
    if (!port->blocked) return;
    port->blocked = false;
    act_as(e, port->node);
    port_request(e, port);
}
