// SPDX-License-Identifier: GPL-2.0 OR Apache-2.0
/*
 * The wire behind each port's QP1. A MAD comes back to the port that sent it,
 * is answered by the subnet administrator, or is lost without a word, as it
 * would be on a fabric.
 */

#include "card.h"

#include <linux/if_vlan.h>
#include <rdma/ib_cache.h>

#define GRH_NEXT_HEADER_IB 0x1b

/* Fails unless the pieces add up to exactly one MAD. */
static bool gather(const struct ib_send_wr *wr, struct ib_mad *mad)
{
	size_t size = 0;

	for (int i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *piece = &wr->sg_list[i];

		if (piece->length > sizeof(*mad) - size)
			return false;
		memcpy((u8 *)mad + size, (void *)(uintptr_t)piece->addr,
		       piece->length);
		size += piece->length;
	}
	return size == sizeof(*mad);
}

static void write_grh(struct ib_grh *grh, const struct ib_global_route *route,
		      u8 next_header)
{
	grh->version_tclass_flow = cpu_to_be32(
		6 << 28 | route->traffic_class << 20 | route->flow_label);
	grh->next_hdr = next_header;
	grh->hop_limit = route->hop_limit;
	grh->sgid = route->sgid_attr->gid;
	grh->dgid = route->dgid;
}

static void write_ipv4(struct iphdr *ip, const struct ib_global_route *route)
{
	ip->version = 4;
	ip->ihl = sizeof(*ip) / 4;
	ip->tos = route->traffic_class;
	ip->ttl = route->hop_limit;
	ip->protocol = IPPROTO_UDP;
	memcpy(&ip->saddr, &route->sgid_attr->gid.raw[12], sizeof(ip->saddr));
	memcpy(&ip->daddr, &route->dgid.raw[12], sizeof(ip->daddr));
}

static bool owns_destination(u32 port, const struct ib_global_route *route)
{
	const struct ib_gid_attr *source = route->sgid_attr;
	const struct ib_gid_attr *found = rdma_find_gid_by_port(
		source->device, &route->dgid, source->gid_type, port, NULL);

	if (IS_ERR(found))
		return false;
	rdma_put_gid_attr(found);
	return true;
}

/* Each of the three functions below says whether its packet arrives. */

static bool loop_roce(u32 port, const struct rdma_ah_attr *address,
		      struct card_packet *packet, struct ib_wc *wc)
{
	const struct ib_global_route *route = rdma_ah_read_grh(address);

	if (!owns_destination(port, route) ||
	    rdma_read_gid_l2_fields(route->sgid_attr, &wc->vlan_id, wc->smac))
		return false;

	wc->wc_flags =
		IB_WC_GRH | IB_WC_WITH_SMAC | IB_WC_WITH_NETWORK_HDR_TYPE;
	if (wc->vlan_id < VLAN_N_VID)
		wc->wc_flags |= IB_WC_WITH_VLAN;

	wc->network_hdr_type = rdma_gid_attr_network_type(route->sgid_attr);
	if (wc->network_hdr_type == RDMA_NETWORK_IPV4)
		write_ipv4(&packet->header.roce4grh, route);
	else if (wc->network_hdr_type == RDMA_NETWORK_IPV6)
		write_grh(&packet->header.ibgrh, route, IPPROTO_UDP);
	else
		write_grh(&packet->header.ibgrh, route, GRH_NEXT_HEADER_IB);
	return true;
}

/*
 * Two ends of a partition can talk only if one is a full member. Both ends
 * share one table here, so a full entry must exist, and that is the entry which
 * receives, even if the packet left through a limited one.
 */
static bool loop_ib(u32 port, u16 pkey, const struct rdma_ah_attr *address,
		    struct card_packet *packet, struct ib_wc *wc)
{
	const struct ib_global_route *route = rdma_ah_read_grh(address);
	int index = card_find_pkey(port, pkey | PKEY_FULL_MEMBER);

	if (index < 0 || rdma_ah_get_dlid(address) != CARD_LID)
		return false;
	wc->pkey_index = index;
	wc->slid = CARD_LID;

	if (!(rdma_ah_get_ah_flags(address) & IB_AH_GRH))
		return true;
	wc->wc_flags = IB_WC_GRH;
	write_grh(&packet->header.ibgrh, route, GRH_NEXT_HEADER_IB);
	return owns_destination(port, route);
}

/* The subnet manager is a full member of the default partition only. */
static bool ask_sa(u32 port, u16 pkey_index, struct card_packet *packet,
		   struct ib_wc *wc)
{
	u16 pkey = card_pkey_at(port, pkey_index);

	wc->pkey_index = pkey_index;
	wc->slid = CARD_SM_LID;
	return (pkey | PKEY_FULL_MEMBER) == IB_DEFAULT_PKEY_FULL &&
	       card_answer_sa(port, &packet->mad);
}

void card_transmit(u32 port, const struct ib_ud_wr *wr,
		   const struct rdma_ah_attr *address)
{
	struct card_packet packet = {};
	struct ib_wc wc = { .sl = rdma_ah_get_sl(address) };
	bool arrives;

	if (!card_port_is_active(port) || wr->remote_qpn != 1 ||
	    !gather(&wr->wr, &packet.mad))
		return;

	/*
	 * While the card is being removed, IPoIB can still leave its groups,
	 * but peers hear nothing. Otherwise the first id to be torn down could
	 * disconnect its peer before that one learns of the removal.
	 */
	if (card_port_is_ib(port) && rdma_ah_get_dlid(address) == CARD_SM_LID)
		arrives = ask_sa(port, wr->pkey_index, &packet, &wc);
	else if (!card_is_live())
		arrives = false;
	else if (card_port_is_ib(port))
		arrives = loop_ib(port, card_pkey_at(port, wr->pkey_index),
				  address, &packet, &wc);
	else
		arrives = loop_roce(port, address, &packet, &wc);

	if (arrives)
		card_receive(port, &packet, &wc);
}
