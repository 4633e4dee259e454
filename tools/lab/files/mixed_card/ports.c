// SPDX-License-Identifier: GPL-2.0 OR Apache-2.0
/*
 * The two ports, and the module parameters that stand in for their cables and
 * for a subnet manager. When a write to a parameter returns, the RDMA core has
 * seen the change; IPoIB follows a little later.
 */

#include "card.h"

#include <linux/if_arp.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>

#define IB_PKEY_SLOTS 16
#define ROCE_GID_SLOTS 128

static uint ib_port = 1;
static char wanted_netdev[IFNAMSIZ];

/* Guarded by card_lock. */
static u16 ib_pkeys[IB_PKEY_SLOTS] = { IB_DEFAULT_PKEY_FULL };
static enum ib_port_state ib_state = IB_PORT_ACTIVE;
static enum ib_port_state roce_state = IB_PORT_ACTIVE;
static bool netdev_is_up;
static bool is_live; /* Registered, and not being removed. */
static enum ib_port_state announced_state[CARD_PORTS + 1];
static u32 cap_flags[CARD_PORTS + 1];

static struct ib_device *device;
static struct net_device *netdev; /* Guarded by RTNL; the core holds it. */

bool card_is_live(void)
{
	return is_live;
}

bool card_port_is_ib(u32 port)
{
	return port == ib_port;
}

static u32 roce_port(void)
{
	return CARD_PORTS + 1 - ib_port;
}

static enum ib_port_state port_state(u32 port)
{
	if (card_port_is_ib(port))
		return ib_state;
	return netdev_is_up ? roce_state : IB_PORT_DOWN;
}

bool card_port_is_active(u32 port)
{
	return port_state(port) == IB_PORT_ACTIVE;
}

union ib_gid card_ib_gid(void)
{
	union ib_gid gid;

	gid.global.subnet_prefix = cpu_to_be64(0xfe80ULL << 48);
	gid.global.interface_id = cpu_to_be64(CARD_GUID + ib_port);
	return gid;
}

static int pkey_slots(u32 port)
{
	return card_port_is_ib(port) ? IB_PKEY_SLOTS : 1;
}

/* Zero for a hole, and beyond the table. */
u16 card_pkey_at(u32 port, u16 index)
{
	if (index >= pkey_slots(port))
		return 0;
	return card_port_is_ib(port) ? ib_pkeys[index] : IB_DEFAULT_PKEY_FULL;
}

/* The first slot that holds exactly this key, membership bit included. */
int card_find_pkey(u32 port, u16 pkey)
{
	if (!(pkey & PKEY_PARTITION))
		return -ENOENT;
	for (int index = 0; index < pkey_slots(port); index++)
		if (card_pkey_at(port, index) == pkey)
			return index;
	return -ENOENT;
}

/* Events */

static void announce(u32 port, enum ib_event_type type)
{
	struct ib_event event = {
		.device = device,
		.event = type,
		.element.port_num = port,
	};

	if (is_live)
		ib_dispatch_event(&event);
}

/*
 * Hardware is silent about a move between DOWN and INIT. Here it counts as an
 * error too, or the core would go on caching the old state.
 */
static void announce_states(void)
{
	for (u32 port = 1; is_live && port <= CARD_PORTS; port++) {
		if (announced_state[port] == port_state(port))
			continue;
		announced_state[port] = port_state(port);
		announce(port, card_port_is_active(port) ?
				       IB_EVENT_PORT_ACTIVE :
				       IB_EVENT_PORT_ERR);
	}
}

/* The event updates the cache, then queues the update of the SM's address. */
static void wait_for_core(void)
{
	flush_workqueue(ib_wq);
	flush_workqueue(ib_wq);
}

void card_ports_set_live(bool live)
{
	spin_lock_irq(&card_lock);
	is_live = live;
	announce_states();
	spin_unlock_irq(&card_lock);
	wait_for_core();
}

/* Parameters */

static const char *const state_names[] = {
	[IB_PORT_DOWN] = "down",
	[IB_PORT_INIT] = "init",
	[IB_PORT_ACTIVE] = "active",
};

static int parse_state(const char *text)
{
	for (int state = 0; state < ARRAY_SIZE(state_names); state++)
		if (state_names[state] && sysfs_streq(text, state_names[state]))
			return state;
	return -EINVAL;
}

static int set_state(const char *text, const struct kernel_param *param)
{
	enum ib_port_state *setting = param->arg;
	int state = parse_state(text);

	/* INIT is the wait for a subnet manager, and Ethernet has none. */
	if (state < 0 || (state == IB_PORT_INIT && setting == &roce_state))
		return -EINVAL;

	spin_lock_irq(&card_lock);
	*setting = state;
	announce_states();
	spin_unlock_irq(&card_lock);
	wait_for_core();
	return 0;
}

static int get_state(char *text, const struct kernel_param *param)
{
	const enum ib_port_state *setting = param->arg;

	return sprintf(text, "%s\n", state_names[*setting]);
}

static int parse_pkeys(const char *text, u16 pkeys[IB_PKEY_SLOTS])
{
	char copy[IB_PKEY_SLOTS * sizeof("0x0000,")];
	char *rest = copy;

	if (strscpy(copy, text, sizeof(copy)) < 0)
		return -EINVAL;
	for (int index = 0; rest; index++) {
		if (index == IB_PKEY_SLOTS ||
		    kstrtou16(strsep(&rest, ","), 0, &pkeys[index]) ||
		    pkeys[index] == PKEY_FULL_MEMBER) /* Of no partition. */
			return -EINVAL;
	}
	return 0;
}

static int set_pkeys(const char *text, const struct kernel_param *param)
{
	u16 pkeys[IB_PKEY_SLOTS] = {};

	if (parse_pkeys(text, pkeys))
		return -EINVAL;

	spin_lock_irq(&card_lock);
	if (memcmp(ib_pkeys, pkeys, sizeof(pkeys))) {
		memcpy(ib_pkeys, pkeys, sizeof(pkeys));
		announce(ib_port, IB_EVENT_PKEY_CHANGE);
	}
	spin_unlock_irq(&card_lock);
	wait_for_core();
	return 0;
}

static int get_pkeys(char *text, const struct kernel_param *param)
{
	int length = 0;

	for (int index = 0; index < IB_PKEY_SLOTS; index++)
		length += sprintf(text + length, "0x%04x,", ib_pkeys[index]);
	text[length - 1] = '\n';
	return length;
}

static int set_netdev(const char *text, const struct kernel_param *param)
{
	return strscpy(wanted_netdev, text, IFNAMSIZ) < 0 ? -EINVAL : 0;
}

static int get_netdev(char *text, const struct kernel_param *param)
{
	return sprintf(text, "%s\n", wanted_netdev);
}

static int set_port(const char *text, const struct kernel_param *param)
{
	return param_set_uint_minmax(text, param, 1, CARD_PORTS) ? -EINVAL : 0;
}

static const struct kernel_param_ops state_ops = {
	.set = set_state,
	.get = get_state,
};

static const struct kernel_param_ops pkeys_ops = {
	.set = set_pkeys,
	.get = get_pkeys,
};

static const struct kernel_param_ops port_ops = {
	.set = set_port,
	.get = param_get_uint,
};

static const struct kernel_param_ops netdev_ops = {
	.set = set_netdev,
	.get = get_netdev,
};

module_param_cb(ib_port, &port_ops, &ib_port, 0444);
MODULE_PARM_DESC(ib_port, "Which port is InfiniBand: 1 (default) or 2");
module_param_cb(netdev, &netdev_ops, NULL, 0444);
MODULE_PARM_DESC(netdev, "The RoCE port's Ethernet interface (default: none)");
module_param_cb(pkeys, &pkeys_ops, NULL, 0644);
MODULE_PARM_DESC(pkeys, "Up to 16 keys, 0 for a hole (default: 0xffff)");
module_param_cb(ib_state, &state_ops, &ib_state, 0644);
MODULE_PARM_DESC(ib_state, "active (default), init or down");
module_param_cb(roce_state, &state_ops, &roce_state, 0644);
MODULE_PARM_DESC(roce_state, "active (default; follows the netdev) or down");

/* The RoCE port's netdev */

static void follow_netdev(void)
{
	spin_lock_irq(&card_lock);
	netdev_is_up =
		netdev && netif_running(netdev) && netif_carrier_ok(netdev);
	announce_states();
	spin_unlock_irq(&card_lock);
}

static int on_netdev_event(struct notifier_block *block, unsigned long event,
			   void *info)
{
	if (netdev_notifier_info_to_dev(info) != netdev)
		return NOTIFY_DONE;

	/* The netdev cannot go until the core lets go of it. */
	if (event == NETDEV_UNREGISTER) {
		ib_device_set_netdev(device, NULL, roce_port());
		netdev = NULL;
	}
	follow_netdev();
	return NOTIFY_OK;
}

static struct notifier_block netdev_notifier = {
	.notifier_call = on_netdev_event,
};

static int attach_netdev(void)
{
	struct net_device *found = __dev_get_by_name(&init_net, wanted_netdev);
	int err;

	if (!found || found->type != ARPHRD_ETHER) {
		pr_err("netdev=%s names no Ethernet interface\n",
		       wanted_netdev);
		return -EINVAL;
	}
	err = ib_device_set_netdev(device, found, roce_port());
	if (err)
		return err;
	netdev = found;
	follow_netdev();
	return 0;
}

int card_ports_init(struct ib_device *ibdev)
{
	int err;

	device = ibdev;
	err = register_netdevice_notifier(&netdev_notifier);
	if (err)
		return err;

	rtnl_lock();
	err = wanted_netdev[0] ? attach_netdev() : 0;
	rtnl_unlock();
	if (err) {
		card_ports_exit();
		return err;
	}

	/* The core reads these states for itself while the card registers. */
	spin_lock_irq(&card_lock);
	for (u32 port = 1; port <= CARD_PORTS; port++)
		announced_state[port] = port_state(port);
	spin_unlock_irq(&card_lock);
	return 0;
}

/* The notifier's parting NETDEV_UNREGISTER releases the netdev. */
void card_ports_exit(void)
{
	unregister_netdevice_notifier(&netdev_notifier);
}

/* What the core asks */

static int gid_slots(u32 port)
{
	return card_port_is_ib(port) ? 1 : ROCE_GID_SLOTS;
}

static int card_get_port_immutable(struct ib_device *ibdev, u32 port,
				   struct ib_port_immutable *immutable)
{
	const u32 roce =
		RDMA_CORE_PORT_IBA_ROCE | RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;

	immutable->core_cap_flags =
		card_port_is_ib(port) ? RDMA_CORE_PORT_IBA_IB : roce;
	immutable->gid_tbl_len = gid_slots(port);
	immutable->pkey_tbl_len = pkey_slots(port);
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static enum rdma_link_layer card_get_link_layer(struct ib_device *ibdev,
						u32 port)
{
	return card_port_is_ib(port) ? IB_LINK_LAYER_INFINIBAND :
				       IB_LINK_LAYER_ETHERNET;
}

static void describe_ib_link(struct ib_port_attr *attr)
{
	attr->active_speed = IB_SPEED_FDR;
	attr->active_mtu = IB_MTU_4096;
	attr->subnet_timeout = 18;
	if (attr->state == IB_PORT_DOWN)
		attr->phys_state = IB_PORT_PHYS_STATE_POLLING;
	/* Without an SM LID, queries fail at once instead of timing out. */
	if (attr->state == IB_PORT_ACTIVE) {
		attr->lid = CARD_LID;
		attr->sm_lid = CARD_SM_LID;
	}
}

static void describe_roce_link(struct ib_port_attr *attr)
{
	attr->active_speed = IB_SPEED_QDR;
	attr->active_mtu = IB_MTU_1024;
	attr->ip_gids = true;
	if (attr->state == IB_PORT_DOWN)
		attr->phys_state = IB_PORT_PHYS_STATE_DISABLED;
}

static int card_query_port(struct ib_device *ibdev, u32 port,
			   struct ib_port_attr *attr)
{
	unsigned long flags;

	spin_lock_irqsave(&card_lock, flags);
	attr->state = port_state(port);
	attr->port_cap_flags = cap_flags[port];
	spin_unlock_irqrestore(&card_lock, flags);

	attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	attr->gid_tbl_len = gid_slots(port);
	attr->pkey_tbl_len = pkey_slots(port);
	attr->active_width = IB_WIDTH_4X;
	attr->max_mtu = IB_MTU_4096;
	attr->max_msg_sz = SZ_1G;
	attr->max_vl_num = 1;
	if (card_port_is_ib(port))
		describe_ib_link(attr);
	else
		describe_roce_link(attr);
	return 0;
}

/* The connection manager gives up on a device unless it can set its bit. */
static int card_modify_port(struct ib_device *ibdev, u32 port, int mask,
			    struct ib_port_modify *change)
{
	unsigned long flags;

	spin_lock_irqsave(&card_lock, flags);
	cap_flags[port] |= change->set_port_cap_mask;
	cap_flags[port] &= ~change->clr_port_cap_mask;
	spin_unlock_irqrestore(&card_lock, flags);
	return 0;
}

/* Asked of the InfiniBand port only: the core makes RoCE GIDs by itself. */
static int card_query_gid(struct ib_device *ibdev, u32 port, int index,
			  union ib_gid *gid)
{
	*gid = card_ib_gid();
	return 0;
}

static int card_query_pkey(struct ib_device *ibdev, u32 port, u16 index,
			   u16 *pkey)
{
	unsigned long flags;

	if (index >= pkey_slots(port))
		return -EINVAL;
	spin_lock_irqsave(&card_lock, flags);
	*pkey = card_pkey_at(port, index);
	spin_unlock_irqrestore(&card_lock, flags);
	return 0;
}

const struct ib_device_ops card_port_ops = {
	.get_link_layer = card_get_link_layer,
	.get_port_immutable = card_get_port_immutable,
	.modify_port = card_modify_port,
	.query_gid = card_query_gid,
	.query_pkey = card_query_pkey,
	.query_port = card_query_port,
};
