// SPDX-License-Identifier: GPL-2.0 OR Apache-2.0
/* Loading the module plugs the card in, and unloading it pulls the card out. */

#include "card.h"

#include <linux/module.h>

DEFINE_SPINLOCK(card_lock);

/* The core's allocator wants its device wrapped in a driver's. */
struct card {
	struct ib_device ibdev;
};

static struct card *card;
static struct device *slot; /* IPoIB needs the card to have a parent. */

static int card_query_device(struct ib_device *ibdev,
			     struct ib_device_attr *attr,
			     struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		.sys_image_guid = ibdev->node_guid,
		.kernel_cap_flags = IBK_LOCAL_DMA_LKEY,
		.max_pd = 1024,
		.max_ah = 65536,
		.max_cq = 1024,
		.max_cqe = 65536,
		.max_qp = 1024,
		.max_qp_wr = 16384,
		.max_send_sge = 2, /* A MAD's header and its payload. */
		.max_recv_sge = 1,
		.max_qp_rd_atom = 16,
		.max_qp_init_rd_atom = 16,
		.max_mcast_grp = 1024,
		.max_pkeys = 16,
		.local_ca_ack_delay = 12,
	};
	return 0;
}

static const struct ib_device_ops card_device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.query_device = card_query_device,
};

static void describe(struct ib_device *ibdev)
{
	ibdev->dev.parent = slot;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = cpu_to_be64(CARD_GUID);
	ibdev->phys_port_cnt = CARD_PORTS;
	ibdev->num_comp_vectors = 1;
	strscpy(ibdev->node_desc, "portcap mixed card",
		sizeof(ibdev->node_desc));
	ib_set_device_ops(ibdev, &card_device_ops);
	ib_set_device_ops(ibdev, &card_port_ops);
	ib_set_device_ops(ibdev, &card_verbs_ops);
}

static int __init card_init(void)
{
	int err;

	slot = root_device_register(KBUILD_MODNAME);
	if (IS_ERR(slot))
		return PTR_ERR(slot);

	card = ib_alloc_device(card, ibdev);
	if (!card) {
		err = -ENOMEM;
		goto free_slot;
	}
	describe(&card->ibdev);

	err = card_ports_init(&card->ibdev);
	if (err)
		goto free_card;

	/* Without a DMA device, buffer addresses are kernel pointers. */
	err = ib_register_device(&card->ibdev, "mixed0", NULL);
	if (err)
		goto free_ports;

	card_ports_set_live(true);
	return 0;

free_ports:
	card_ports_exit();
free_card:
	ib_dealloc_device(&card->ibdev);
free_slot:
	root_device_unregister(slot);
	return err;
}

static void __exit card_exit(void)
{
	card_ports_set_live(false);
	ib_unregister_device(&card->ibdev);
	card_ports_exit();
	ib_dealloc_device(&card->ibdev);
	root_device_unregister(slot);
}

module_init(card_init);
module_exit(card_exit);

MODULE_DESCRIPTION("Test-only RDMA card with an InfiniBand and a RoCE port");
/* The loader has no name for this file's dual licence, and this is one half. */
MODULE_LICENSE("GPL");
