/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/*
 * A make-believe adapter with one InfiniBand port and one RoCE port, for tests
 * in throwaway guests. Each port is cabled to itself and carries management
 * datagrams (MADs) only. That is enough for IPoIB to come up and for the
 * kernel's connection manager to shake hands with itself. No data ever moves,
 * and libibverbs does not see the device.
 *
 *   device.c        loading, unloading and the device's description
 *   ports.c         link states, partition keys, the netdev; all parameters
 *   verbs.c         queue pairs, completion queues and address handles
 *   wire.c          what becomes of a MAD that is sent
 *   subnet_admin.c  the other inhabitant of the InfiniBand subnet
 */
#ifndef PORTCAP_MIXED_CARD_H
#define PORTCAP_MIXED_CARD_H

#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>

#define CARD_PORTS 2
#define CARD_GUID 0x0200c0ffee000000ULL /* Locally administered. */
#define CARD_SM_LID 1
#define CARD_LID 2

#define PKEY_FULL_MEMBER 0x8000
#define PKEY_PARTITION 0x7fff

/* There is one card, and this lock guards all of its state. */
extern spinlock_t card_lock;

/* A datagram as its receiver sees it. */
struct card_packet {
	union rdma_network_hdr header;
	struct ib_mad mad;
};

/* ports.c. The first three take the lock; the others need it held. */
int card_ports_init(struct ib_device *ibdev);
void card_ports_set_live(bool live);
void card_ports_exit(void);
bool card_is_live(void);
bool card_port_is_ib(u32 port);
bool card_port_is_active(u32 port);
union ib_gid card_ib_gid(void);
u16 card_pkey_at(u32 port, u16 index);
int card_find_pkey(u32 port, u16 pkey);
extern const struct ib_device_ops card_port_ops;

/* verbs.c. Needs the lock held. */
void card_receive(u32 port, const struct card_packet *packet,
		  const struct ib_wc *origin);
extern const struct ib_device_ops card_verbs_ops;

/* wire.c. Needs the lock held. */
void card_transmit(u32 port, const struct ib_ud_wr *wr,
		   const struct rdma_ah_attr *address);

/* subnet_admin.c. Needs the lock held. */
bool card_answer_sa(u32 port, struct ib_mad *mad);

#endif
