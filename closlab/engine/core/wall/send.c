// Writes frames to the sockets when they are due.
#include "wall/wall.h"

static void note_lateness(Engine *e, uint64_t late_ps) {
    e->status.wire_frames++;
    e->status.late_frames += late_ps > e->wall->tolerance_ps;
    e->status.worst_late_ps = MAX(e->status.worst_late_ps, late_ps);
}

static void set_blocked(Engine *e, Port *port, bool blocked) {
    if (port->blocked == blocked) return;
    struct epoll_event event = {EPOLLIN | (blocked ? EPOLLOUT : 0), {.ptr = port}};
    epoll_ctl(e->wall->epoll, EPOLL_CTL_MOD, port->socket->fd, &event);
    port->blocked = blocked;
    act_as(e, port->node);
    if (!blocked) port_request(e, port);
}

// A full socket, as behind a shaped interface, holds the port up, so that its queues grow as BMv2's would.
static void socket_flush(Engine *e, Port *port) {
    Socket *socket = port->socket;
    while (socket->outgoing.first) {
        struct mmsghdr messages[BATCH];
        struct iovec vectors[BATCH];
        unsigned count = 0;
        for (Packet *packet = socket->outgoing.first; packet && count < BATCH; packet = packet->next, count++) {
            vectors[count] = (struct iovec){packet->bytes, packet->length};
            messages[count].msg_hdr = (struct msghdr){.msg_iov = &vectors[count], .msg_iovlen = 1};
        }
        int sent = sendmmsg(socket->fd, messages, count, MSG_DONTWAIT);
        if (sent < 0 && errno == EAGAIN) break;
        if (sent < 0) {
            lose_in_kernel(e, port, list_pop(&socket->outgoing));
            socket->outgoing_count--;
        }
        for (; sent > 0; sent--) {
            packet_free(e, list_pop(&socket->outgoing));
            socket->outgoing_count--;
        }
    }
    set_blocked(e, port, socket->outgoing.first);
}

static void wall_send(Engine *e, Packet *packet) {
    Port *port = &e->ports[packet->port];
    Socket *socket = port->socket;
    if (!socket || (port->peer != NO_PORT && !port->link.up)) {
        lose_in_kernel(e, port, packet);
        return;
    }
    uint64_t now_ps = e->status.now_ps, wall_ps = wall_now(e);
    note_lateness(e, wall_ps - MIN(wall_ps, now_ps));
    packet = packet_whole(e, packet);
    if (socket->recorded) record(e, socket->sent_file, packet, clock_ns(CLOCK_REALTIME));
    if (port->peer == NO_PORT) {
        list_push(&socket->outgoing, packet);
        if (++socket->outgoing_count >= socket->batch && !port->blocked) socket_flush(e, port);
        if (!socket->unflushed) {
            socket->next_unflushed = e->wall->unflushed;
            e->wall->unflushed = port;
        }
        socket->unflushed = true;
        return;
    }
    if (send(socket->fd, packet->bytes, packet->length, MSG_DONTWAIT) < 0) {
        e->status.kernel_drops += errno != ENETDOWN && errno != ENXIO && port->link.up;
        lose_in_kernel(e, port, packet);
        return;
    }
    Port *peer = &e->ports[port->peer];
    List *awaited = &peer->socket->awaited;
    while (awaited->first && (double)(now_ps - awaited->first->time_ps) * e->wall->dilation / 1000 > GIVE_UP_NS) {
        e->status.kernel_drops++;
        lose_in_kernel(e, port, list_pop(awaited));
    }
    packet->time_ps = now_ps;
    list_push(awaited, packet);
    while (awaited->first && socket_read(e, peer, 1) > 0) {
    }
}
